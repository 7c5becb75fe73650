"""Runs a question at a chat endpoint."""
