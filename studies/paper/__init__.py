"""The eight figures of the paper. docs/paper.md has the results."""
