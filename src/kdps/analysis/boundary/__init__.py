"""The true decision boundary, on a line, a plane or a template."""
