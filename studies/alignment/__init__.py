"""How likely is an instruction-tuned model to refuse? docs/studies/alignment.md has the results."""
