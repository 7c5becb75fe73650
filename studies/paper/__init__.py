"""The eight figures of the paper. docs/guides/paper.md has the results."""
