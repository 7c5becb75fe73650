"""The probability of each answer: proven where that is cheap, and drawn for the rest."""
