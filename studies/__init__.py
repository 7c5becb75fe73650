"""Experiments built on kdps. Each has a page under docs/."""
