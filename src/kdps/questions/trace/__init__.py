"""At which token is one response closest to going another way?"""
