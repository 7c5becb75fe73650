"""Does the gap predict what rounding changes? docs/paper/studies.md has the results."""
