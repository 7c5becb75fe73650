"""The figure that the paper's commands add to a page."""
