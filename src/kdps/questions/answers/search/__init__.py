"""Proves the likely part of the odds, and draws from the rest."""
