"""Estimates one prompt's odds: it proves the likely replies, and draws from the rest.

1. Prove, if the source has a tree. A reply that ends, or whose answer is settled, belongs to its
   answer for certain. An open prefix adds to the upper bound of each answer that it can still
   reach: under `normalized`, " Par" can't become Rome. A prefix is expanded if the draws that the
   goal still needs would probably compute it anyway.
2. Draw from the open mass U alone, which is stratified sampling. An answer's estimate is what is
   proven, plus U times its share of the draws. If only a part of U can still be right, that part
   gets draws of its own.

The mean over prompts is narrowed in rounds. The first gives each prompt at most a fifth of what the
worst case needs, and later ones add draws in proportion to U. A prompt's number follows from the
other prompts' draws, so its estimate stays unbiased.

A prompt's own intervals must hold although the drawing stops when they look narrow. A yes or no
follows a group sequential plan (`theory/plans.py`), with Girshick, Mosteller and Savage's unbiased
estimate. Open answers, thresholds, tight budgets and long plans use confidence sequences
(`theory/shares.py`) and `cross_fitting.py`, at twice the draws or more.
"""
