"""A run's gaps as a landscape."""
