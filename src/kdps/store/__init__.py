"""Records and the run folder."""
