"""The pipeline from prompts to stored records."""
