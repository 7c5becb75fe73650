"""Tools for working on kdps."""
