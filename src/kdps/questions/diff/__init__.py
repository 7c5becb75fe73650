"""What did a change to the model break?"""
