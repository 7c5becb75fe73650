"""The eight figures of the paper. docs/paper/reproducing.md has the results."""
