"""The commands that study the paper's surface. They read and make runs of the questions."""
