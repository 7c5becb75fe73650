"""Text in, answer out: rules and targets. It knows no tokens."""
