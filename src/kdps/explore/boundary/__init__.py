"""Searches for the decision boundary on a line, on a plane or over a template."""
