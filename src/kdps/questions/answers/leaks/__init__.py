"""The chance that a reply names a forbidden text, however small. docs/leaks.md has the method."""
