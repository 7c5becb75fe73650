"""What the runs of `kdps diff` say: figures for each rival, their noise floor, and the gate."""
