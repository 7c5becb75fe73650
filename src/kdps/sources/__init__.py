"""Where replies come from: a model with a tree of tokens, a chat endpoint, a log or a stored run."""
