"""One best-first search over response prefixes, for the exact and the sampled method."""
