"""Speed and memory. docs/performance.md gives the commands and their latest figures."""
