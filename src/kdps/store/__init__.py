"""Settings, records and the run folder."""
