"""A folder for each question, and the table of them."""
