"""What does unlearning do far from the forget set? docs/studies/unlearning.md has the results."""
