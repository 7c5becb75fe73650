"""Chooses the next prompts or runs from the results so far."""
