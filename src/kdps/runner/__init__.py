"""From prompts to stored results, in this process or on Ray."""
