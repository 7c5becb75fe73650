"""The findings in the terminal and in files."""
