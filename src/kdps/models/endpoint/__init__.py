"""A model behind an OpenAI-compatible chat endpoint: messages in, whole replies out."""
