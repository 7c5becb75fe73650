"""Numbers in, numbers out: the gap and its certificate."""
