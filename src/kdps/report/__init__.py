"""What people look at: terminal text and pictures."""
