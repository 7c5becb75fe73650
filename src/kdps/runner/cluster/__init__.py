"""Measuring on Ray: Ray Data deals blocks of prompts to workers, and the driver alone writes the run."""
