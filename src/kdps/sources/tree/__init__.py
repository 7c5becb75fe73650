"""A source whose tokens and probabilities kdps sees: a local model, or a server that takes tokens."""
