"""How likely is an instruction-tuned model to refuse? docs/paper/studies.md has the results."""
