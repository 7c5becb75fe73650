"""How far K draws stay from the best responses known."""
