"""The small changes to a prompt's text that `kdps flip` tries."""
