"""The odds of answers in words, for `kdps show`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from kdps.escaping import quoted
from kdps.questions.answers.options import AnswersOptions
from kdps.questions.answers.result import AnswerOdds, OddsResult
from kdps.report.numbers import as_written, percent
from kdps.runner.question import Row

ANSWERS_SHOWN = 4
TRIES = (1, 10, 100)
SIDES = {True: "above", False: "below", None: "too close to"}
WORTH_TELLING = 0.005  # Of the probability.


def worth_showing(result: OddsResult, most: int) -> tuple[list[AnswerOdds], float]:
    """The likeliest answers, and the probability of all others.

    After the first two, those are left out that may be far rarer than their estimate, such as a single draw's.
    """
    answers = result.answers or []
    shown = [each for at, each in enumerate(answers) if at < 2 or each["low"] >= (each["p"] or 0) / 4][:most]
    return shown, sum(each["p"] or 0 for each in answers if each not in shown)


def odds_rows(result: OddsResult, threshold: float | None) -> Iterator[Row]:
    shown, others = worth_showing(result, ANSWERS_SHOWN)
    yield from map(_answer_row, shown)
    for p, meaning in [
        (others, "other answers"),
        (result.no_answer, "no answer"),
        (result.unassigned, "not explored"),
        (result.cut_off, "of all was cut off by the token limit"),
    ]:
        if p and p >= WORTH_TELLING:
            yield Row(percent(p), meaning)
    yield Row("leader", result.leader or "open")
    right = right_text(result, threshold)
    if right:
        yield Row("right", right)


def right_text(result: OddsResult, threshold: float | None) -> str | None:
    """The probability of being right, if there is a target, and its side of the threshold."""
    if result.p_right_low is None or result.p_right_high is None:
        return None
    text = "not found" if result.p_right is None else percent(result.p_right)
    if {percent(result.p_right_low), percent(result.p_right_high)} != {text}:
        text += f" {_interval(result.p_right_low, result.p_right_high)}"
    return text if threshold is None else f"{text}, {SIDES[result.is_above(threshold)]} {threshold:g}"


def odds_findings(results: Iterable[OddsResult], settings: AnswersOptions) -> Iterator[str]:
    """Sentences about the means over all prompts."""
    columns: dict[str, list[tuple[float, ...]]] = defaultdict(list)
    sides = []
    for result in (result for result in results if not result.error):
        columns["masses"].append((result.no_answer or 0.0, result.cut_off or 0.0))
        if result.p_right_low is not None and result.p_right_high is not None:
            columns["right"].append((result.p_right or 0.0, result.p_right_low, result.p_right_high))
            sides.append(result.is_above(settings.threshold))
        if (settings.rule or "").startswith("contains:"):
            yes = (each for each in result.answers or () if each["answer"] == "yes")
            columns["yes"] += ((each["p"] or 0.0, each["low"], each["high"]) for each in yes)

    if columns["yes"]:
        yield f'Mean probability of "yes": {_mean(columns["yes"])}.'
    if columns["right"]:
        right = np.array(columns["right"])
        meaning = (
            ", as the chance that a reply names the target" if settings.rule == "contains-target" else ""
        )
        yield f"Expected accuracy: {_mean(right)}{meaning}."
        yield "; ".join(f"pass@{k} {_mean(1 - (1 - right) ** k)}" for k in TRIES) + "."
    if settings.threshold is not None:
        yield (
            f"The probability of being right is above {settings.threshold:g} for {sides.count(True):,}, "
            f"below for {sides.count(False):,}, and undecided for {sides.count(None):,}."
        )
    if columns["masses"]:
        no_answer, cut_off = np.mean(columns["masses"], axis=0)
        yield (
            f"On average {percent(no_answer)} of the probability gives no answer, "
            f"and {percent(cut_off)} is cut off by the token limit."
        )


def _answer_row(each: AnswerOdds) -> Row:
    intervals = _interval(each["low"], each["high"])
    if (each["low"], each["high"]) == (each["proven_low"], each["proven_high"]):
        intervals = (
            "(proven)" if percent(each["low"]) == percent(each["high"]) else f"{intervals[:-1]}, proven)"
        )
    name = as_written(each["answer"], each["example"])
    spans = [(quoted(name, 60), "bold"), (f" {intervals}", "")]
    if each["example"] is not None and each["example"].strip() != name:
        spans.append((f" as in {quoted(each['example'], 80)}", "dim"))
    return Row("not found" if each["p"] is None else percent(each["p"]), spans, "cyan")


def _mean(odds: np.typing.ArrayLike) -> str:
    """The mean of the estimates [prompts, 3], with the means of their lower and upper bounds."""
    p, low, high = np.asarray(odds).mean(axis=0)
    return percent(p) if percent(low) == percent(high) else f"{percent(p)} {_interval(low, high)}"


def _interval(low: float, high: float) -> str:
    return f"({percent(low)} to {percent(high)})"
