"""Where the best response changes between two prompts."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy.optimize.elementwise import find_root

from kdps.arrays import Floats
from kdps.paper.boundary.probe import Probe
from kdps.paper.boundary.regions import answer, wording
from kdps.paper.boundary.slots import word_walk
from kdps.store.records import RaceResult
from kdps.store.slices import Axis, Crossing, Slice, Spot, WordEdit

CLOSE = 1e-3  # A gap under this is on the boundary, unless the tolerance is larger.
NARROWEST = 1e-7  # Float32 embeddings can't tell closer places apart.


def search_line(probe: Probe, prompts: Sequence[str], resolution: int, alignment: str) -> Slice:
    scan = np.linspace(0, 1, resolution).tolist()
    found = dict(zip(scan, probe.measure([(1 - t, t) for t in scan]), strict=True))
    crossings = _crossings(probe, found)
    spots = [Spot(found[t].index, t) for t in sorted(found)]
    anchors = {"A": spots[0], "B": spots[-1]}
    axes = [Axis("t", scan)]
    edits = _edits(probe, prompts)
    return Slice("line", list(prompts), axes, spots, anchors, alignment, [], crossings, edits)


def _crossings(probe: Probe, found: dict[float, RaceResult]) -> list[Crossing]:
    """Bracket each change of answer, with all brackets in one batch. New points join `found`."""
    close = max(CLOSE, probe.tolerance, probe.odds_width or 0.0)
    crossings: list[Crossing] = []
    brackets = [(low, high) for low, high in pairwise(found) if answer(found[low]) != answer(found[high])]
    while brackets:
        roots = _roots(probe, found, brackets, close)
        results = probe.measure([(1 - t, t) for t in roots])
        narrower = []
        for (low, high), t, result in zip(brackets, roots, results, strict=True):
            before = found[low]
            after = found[high]
            solved = (
                answer(result) in (answer(before), answer(after))
                and result.gap is not None
                and result.gap < close
            )
            found.setdefault(t, result)
            if solved or high - low < NARROWEST:
                proven = solved and all(each.is_proven for each in (before, result, after))
                crossings.append(
                    Crossing(t=t, gap=result.gap, before=wording(before), after=wording(after), proven=proven)
                )
            else:  # A third response wins there, or another wording of one of the two.
                narrower += [(a, b) for a, b in ((low, t), (t, high)) if answer(found[a]) != answer(found[b])]
        brackets = narrower
    return sorted(crossings, key=lambda crossing: crossing["t"])


def _secant_roots(found: dict[float, RaceResult], brackets: list[tuple[float, float]]) -> list[float]:
    """A step of regula falsi on each bracket's gaps, kept away from the bracket's ends."""
    roots = []
    for low, high in brackets:
        before = found[low].gap or 1.0
        after = found[high].gap or 1.0
        roots.append(low + (high - low) * min(max(before / (before + after), 0.1), 0.9))
    return roots


def _roots(
    probe: Probe, found: dict[float, RaceResult], brackets: list[tuple[float, float]], close: float
) -> list[float]:
    """Where the best responses of each bracket's ends are equally likely, or else its middle."""
    if probe.odds_width:  # Single responses decide nothing then.
        return _secant_roots(found, brackets)
    contenders = [[tuple(found[t].best_tokens or ()) for t in bracket] for bracket in brackets]

    def leads(ts: Floats, which: Floats) -> Floats:
        pairs = zip(ts.tolist(), which.astype(int).tolist(), strict=True)
        return np.array(probe.leads([((1 - t, t), contenders[at][0], contenders[at][1]) for t, at in pairs]))

    lows, highs = np.array(brackets).T
    tolerances = {"fatol": close / 4, "xatol": NARROWEST / 2}
    root = find_root(leads, (lows, highs), args=(np.arange(len(lows), dtype=float),), tolerances=tolerances)
    tied = {t for t, result in found.items() if result.gap is not None and result.gap < close}
    return [
        t if success and (low < t < high or t in tied) and all(pair) else (low + high) / 2
        for t, success, (low, high), pair in zip(
            root.x.tolist(), root.success, brackets, contenders, strict=True
        )
    ]


def _edits(probe: Probe, prompts: Sequence[str]) -> list[WordEdit]:
    """The neighbours on the word walk that have different answers."""
    walk = word_walk(*prompts)
    steps = zip(walk, probe.measure(walk), strict=True)
    return [
        {
            "before_prompt": first,
            "after_prompt": second,
            "before": wording(before),
            "after": wording(after),
            "before_gap": before.gap,
            "after_gap": after.gap,
            "proven": before.is_proven and after.is_proven,
        }
        for (first, before), (second, after) in pairwise(steps)
        if answer(before) != answer(after) and not (before.error or after.error)
    ]
