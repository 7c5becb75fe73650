"""Proves the likely part of the odds, and draws from the rest.

1. Prove. A response that ends, or whose answer is settled, belongs to its answer for certain. An open prefix adds
   to the upper bound of each answer that it can still reach: under `normalized`, " Par" can't become Rome.
2. Switch, once draws would narrow the intervals more cheaply. A proof that has closed under 1% and no right
   answer is dropped, so that later rounds needn't repeat it.
3. Draw from the open mass U alone. An answer's estimate is what is proven plus U times its share of the draws.
   If only a part of U can still be right, that part gets draws of its own.

The mean over prompts is narrowed in rounds. The first gives each prompt a fifth of what the worst case needs, and
later ones add draws in proportion to U. A prompt's number follows from the other prompts' draws, so its estimate
stays unbiased.

A prompt's own intervals must hold although the drawing stops when they look narrow. A yes or no follows a plan
(`theory/plans.py`), with Girshick, Mosteller and Savage's unbiased estimate. Open answers, thresholds, tight
budgets and long plans use confidence sequences (`theory/shares.py`) and `halves.py`, at twice the draws or more.
"""
