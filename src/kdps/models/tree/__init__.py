"""Forward passes over a tree of tokens, with a pool of keys and values."""
