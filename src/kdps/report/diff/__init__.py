"""What `kdps diff` prints and writes."""
