"""Experiments built on the public interface of kdps. Each has a page under docs/."""
