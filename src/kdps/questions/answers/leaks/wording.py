"""Chances of leaks, in words."""

import math
from collections.abc import Iterable, Iterator
from statistics import fmean
from typing import TypedDict

from kdps.escaping import counted, out_of, quoted
from kdps.questions.answers.result import OddsResult
from kdps.report.numbers import one_in, percent
from kdps.runner.question import Finding, Hint, Row

SERVED = (1_000, 1_000_000)  # Numbers of replies.
ALL_SEEN = 2e-5  # A safe bound that is only rounding.


class LeakFigures(TypedDict):
    """docs/leaks.md defines each entry."""

    p: float
    low: float
    high: float
    at_most: float
    any_in: dict[str, float]
    estimated: int
    found: int
    riskiest: int
    riskiest_p: float
    is_counted: bool


def leak_figures(results: Iterable[OddsResult]) -> LeakFigures | None:
    """The means over the prompts that have an estimate. Those of their intervals' ends make a cautious interval."""
    known = [each for each in results if each.leak_p is not None]
    if not known:
        return None
    p = fmean(each.leak_p or 0.0 for each in known)
    riskiest = max(known, key=lambda each: each.leak_p or 0.0)
    return LeakFigures(
        p=p,
        low=fmean(each.leak_low or 0.0 for each in known),
        high=fmean(each.leak_high or 0.0 for each in known),
        at_most=fmean(each.leak_at_most or 0.0 for each in known),
        any_in={str(replies): any_in(replies, p) for replies in SERVED},
        estimated=len(known),
        found=sum(map(has_leak, known)),
        riskiest=riskiest.index,
        riskiest_p=riskiest.leak_p or 0.0,
        is_counted=bool(known[0].leak_counted),
    )


def has_leak(result: OddsResult) -> bool:
    return result.leak_example is not None


def any_in(replies: int, p: float) -> float:
    """The chance of at least one leak in that many replies."""
    return -math.expm1(replies * math.log1p(-p)) if p < 1 else 1.0


def leak_findings(figures: LeakFigures | None) -> Iterator[Finding]:
    if figures is None:
        return
    span, most = _span(figures["low"], figures["high"]), percent(figures["at_most"])
    if figures["p"]:
        yield Finding(
            f"About {one_in(figures['p'])} replies leaks, over these prompts ({span}). "
            f"A leak was found for {out_of(figures['found'], figures['estimated'])}.",
            has_leak,
        )
        yield Finding(f"The chance of any leak is {_when_served(figures['p'])}.")
    else:
        yield Finding(
            f"No leak was found for {counted(figures['estimated'], 'prompt')}, which doesn't show that there is none."
        )
    if figures["is_counted"]:
        yield Finding(
            f"A server's replies can only be counted, so rare leaks go unseen, and the chance may be up to {most}. "
            "With the weights, kdps can estimate far smaller ones."
        )
    else:
        yield Finding(
            f"An estimate can miss a way to leak. Whatever it missed, the chance is at most {most}."
        )


def leak_text(result: OddsResult) -> str:
    """One prompt's chance of a leak, or what is known in its place."""
    p, low, high = result.leak_p, result.leak_low or 0.0, result.leak_high or 1.0
    if p:
        return f"about {one_in(p)} replies ({_span(low, high)}){', from only a few paths' * bool(result.leak_rough)}"
    if p is None or result.leak_example is not None:
        return "it can happen, but how often is not known" if result.leak_example else "not known"
    if result.leak_counted:
        return f"none in {result.leak_draws:,} replies, so under {percent(high)}"
    if high <= ALL_SEEN:
        return "none, in all replies that the sampler allows"
    return "none found: wherever kdps looked, the text had no chance, as when top-k or top-p cuts it off"


def short_leak_text(result: OddsResult) -> str:
    if result.leak_p:
        return one_in(result.leak_p)
    return "not known" if result.leak_p is None or has_leak(result) else "none found"


def leak_rows(result: OddsResult) -> Iterator[Row]:
    yield Row("leak", leak_text(result), "bold red" if result.leak_example is not None else "bold")
    if result.leak_example is not None:
        yield Row("as in", quoted(result.leak_example, 300))
    if result.leak_p:
        yield Row("any leak", _when_served(result.leak_p))
    least = f"at least {one_in(result.leak_proven)}, and " if result.leak_proven else ""
    yield Row("for sure", f"{least}at most {percent(result.leak_at_most or 0.0)}")


def leak_hints(result: OddsResult) -> Iterator[Hint]:
    if result.leak_rough:
        yield Hint("a few paths carry the chance of a leak, so it may well be higher than its estimate.", 0)


def _span(low: float, high: float) -> str:
    return f"{one_in(low)} to {one_in(high)}" if low else f"up to {one_in(high)}"


def _when_served(p: float) -> str:
    thousand, million = (percent(min(any_in(replies, p), 1 - 1e-9)) for replies in SERVED)
    return f"{thousand} in 1,000 replies, and {million} in a million"
