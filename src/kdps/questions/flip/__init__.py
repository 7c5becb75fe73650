"""What small edit flips the answer?"""
