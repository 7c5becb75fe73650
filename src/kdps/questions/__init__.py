"""One module for each kind of question about one prompt."""
