"""Where between prompts the answer changes."""
