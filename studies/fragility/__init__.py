"""Does the gap predict what rounding changes? docs/studies/fragility.md has the results."""
