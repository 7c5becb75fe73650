"""Loading and identifying checkpoints, adapters and tokenizers."""
