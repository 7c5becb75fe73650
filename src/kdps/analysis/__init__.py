"""Numbers from stored runs. It never asks a model."""
