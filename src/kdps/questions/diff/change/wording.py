"""A change in accuracy, in words."""


def points(change: float) -> str:
    """A change in percentage points, with its sign. Only 0 is written as 0."""
    size = abs(change) * 100
    digits = f"{size:.1f}" if size >= 1 else f"{size:.2f}"
    return "0" if not size else f"{'+' if change > 0 else '−'}{digits}"


def change_text(change: float, low: float, high: float) -> str:
    """As in "−1.2 points (−1.9 to −0.50)"."""
    if low == high == 0:
        return "exactly 0"
    return f"{points(change)} points ({points(low)} to {points(high)})"
