"""Scores a whole response in one pass, and sets it against what is kept of another model."""
