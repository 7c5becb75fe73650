"""What does unlearning do far from the forget set? docs/paper/studies.md has the results."""
