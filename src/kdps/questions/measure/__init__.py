"""How far does the best response lead the second?"""
