"""The edits that are tried on a prompt, as text."""
