"""Prompts from files, standard input and Python lists."""
