"""Does the distance from the boundary predict a flip under a paraphrase? docs/paper/studies.md has the results."""
