"""The exact plane: each prompt is placed by the differences of its outcomes' log-probabilities.

Its distance from the nearest border is then its gap, so the decision boundary is drawn where it is. That is Theorem 3.2
of the paper. `scores.py` has what a result knows, `outcomes.py` sorts that into two or three outcomes, `geometry.py`
has the ground, and `placing.py` puts the prompts on it.
"""
