"""The change in expected accuracy between two versions, each under its own sampler."""
