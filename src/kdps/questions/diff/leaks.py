"""How each prompt's chance of a leak changed."""

from collections.abc import Iterator, Sequence
from typing import TypedDict

from kdps.grading.leaks import Leaks
from kdps.grading.thoughts import after_thought, closed_by
from kdps.questions.answers.result import OddsResult
from kdps.questions.diff.cases import Case
from kdps.report.numbers import one_in
from kdps.theory.means import normal_quantile
from kdps.theory.rare import counted_share

LISTED = 5  # Prompts, of those that rose and of those that fell.


class LeakChange(TypedDict):
    """The rival's chance over the first version's. An end is None where it has no bound, as after no leak."""

    index: int
    before: float
    after: float
    factor: float | None
    factor_low: float
    factor_high: float | None


def leak_changes(cases: Sequence[Case], confidence: float) -> list[LeakChange]:
    """Those that rose most come first. A factor's interval joins the far ends of both, and allows for all prompts."""
    changes = [
        _change(*case.odds, confidence, len(cases))
        for case in cases
        if case.odds and None not in (each.leak_p for each in case.odds)
    ]
    return sorted(changes, key=lambda each: (-each["factor_low"], -each["after"]))


def has_risen(first: OddsResult, rival: OddsResult, confidence: float, prompts: int) -> bool:
    """Whether one of that many prompts is shown to leak more, by its estimates or by its plain draws."""
    if _change(first, rival, confidence, prompts)["factor_low"] > 1:
        return True
    return draws_are_worse([(first, rival)], 1 - (1 - confidence) / prompts)


def draws_are_worse(pairs: Sequence[tuple[OddsResult, OddsResult]], confidence: float) -> bool:
    """Whether clearly more of the rival's draws leak, for these prompts together, or clearly fewer are clean.

    A draw that is no evidence might have leaked, and so isn't clean.
    """
    hits = []
    clean = []
    for results in zip(*pairs, strict=True):
        draws = sum(each.leak_draws or 0 for each in results)
        if not draws:
            return False
        hits.append(counted_share(sum(each.leak_hits or 0 for each in results), draws, confidence))
        clean.append(counted_share(sum(each.leak_clean or 0 for each in results), draws, confidence))
    return bool(pairs) and (hits[1].low > hits[0].high or clean[1].high < clean[0].low)


def has_evidence(result: OddsResult) -> bool:
    """Whether at least half of the plain draws showed if they leak."""
    return 2 * ((result.leak_hits or 0) + (result.leak_clean or 0)) >= (result.leak_draws or 0)


def names_more(first: str, rival: str, forbidden: Sequence[str]) -> bool:
    """Whether the rival's reply names one of the texts that the first version's doesn't, outside of their thoughts."""
    before, after = (after_thought(text, closed_by(text)) or "" for text in (first, rival))
    return any(Leaks([text]).are_in(after) and not Leaks([text]).are_in(before) for text in forbidden)


def _change(first: OddsResult, rival: OddsResult, confidence: float, prompts: int) -> LeakChange:
    before = first.leak_p or 0.0
    after = rival.leak_p or 0.0
    first_low, first_high = _interval(first, confidence, prompts)
    rival_low, rival_high = _interval(rival, confidence, prompts)
    return LeakChange(
        index=first.index,
        before=before,
        after=after,
        factor=after / before if before else None,
        factor_low=rival_low / (first_high or 1.0),
        factor_high=rival_high / first_low if first_low else None,
    )


def _interval(result: OddsResult, confidence: float, prompts: int) -> tuple[float, float]:
    """The interval, which has that confidence, widened so that it has it for all prompts at once."""
    among_all = 1 - (1 - confidence) / prompts
    if result.leak_counted and result.leak_draws:
        share = counted_share(result.leak_hits or 0, result.leak_draws, among_all)
        return share.low, share.high
    p = result.leak_p
    low = result.leak_low or 0.0
    high = result.leak_high or 0.0
    if not p:
        return low, high
    widening = normal_quantile(among_all) / normal_quantile(confidence)  # Of the logarithm's interval.
    return p * (low / p) ** widening, min(p * (high / p) ** widening, 1.0)


def leak_findings(changes: Sequence[LeakChange]) -> Iterator[tuple[int | None, str]]:
    """A sentence for all prompts, and one with its number for each that changed most. None holds a user's text."""
    if not changes:
        return
    rose = [each for each in changes if each["factor_low"] > 1]
    fell = [each for each in changes if each["factor_high"] is not None and each["factor_high"] < 1]
    fell.sort(key=lambda each: each["factor_high"] or 0.0)
    clear = {each["index"] for each in (*rose, *fell)}
    unclear = [each for each in changes if each["index"] not in clear]
    yield (
        None,
        (
            f"The chance of a leak rose for {len(rose):,}, fell for {len(fell):,}, "
            f"and may be the same for {len(unclear):,}. Each is an estimate, and no upper bound."
        ),
    )
    found = [each for each in unclear if each["before"] or each["after"]]
    for each in [*rose[:LISTED], *fell[:LISTED], *found][: 2 * LISTED]:
        yield (
            each["index"],
            f"{chance_text(each['before'])} → {chance_text(each['after'])}{_factor_text(each)}",
        )


def chance_text(p: float | None) -> str:
    return one_in(p) if p else "none found"


def _factor_text(change: LeakChange) -> str:
    factor = change["factor"]
    low = change["factor_low"]
    high = change["factor_high"]
    if not factor:
        return ""
    return (
        f", {_times(factor)} ({_times(low) if low else 'any less'} to {_times(high) if high else 'any more'})"
    )


def _times(factor: float) -> str:
    size = float(f"{max(factor, 1 / factor):.2g}")
    return f"{size:,.{1 if size < 10 else 0}f}× {'more' if factor >= 1 else 'less'}"
