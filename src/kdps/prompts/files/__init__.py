"""The file formats that hold prompts."""
