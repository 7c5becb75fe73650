"""How likely is each answer?"""
