"""Does instruction tuning smooth the surface? docs/studies/alignment.md has the results."""
