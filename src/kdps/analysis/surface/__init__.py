"""The decision potential surface over a run's prompts."""
