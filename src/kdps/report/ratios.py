"""Gaps as the ratios of probabilities that they stand for."""

import math


def ratio(gap: float) -> str:
    """How many times as likely the leader is, with enough digits to show its lead. page/text.js has the same rule."""
    if gap > math.log(1e6):
        return "over a million"
    value = math.exp(gap)
    return f"{value:,.{3 if value < 1.005 else 2 if value < 1.15 else 1 if value < 9.95 else 0}f}"
