"""The odds of answers in words, for `kdps show`."""

import math
from collections.abc import Iterator

from kdps.escaping import counted, quoted
from kdps.grading.rules import is_yes_or_no
from kdps.questions.answers.figures import OddsFigures
from kdps.questions.answers.leaks.wording import leak_findings, leak_hints
from kdps.questions.answers.options import AnswersOptions
from kdps.questions.answers.result import AnswerOdds, OddsResult
from kdps.report.answers import answer_text, as_written
from kdps.report.numbers import percent
from kdps.report.view import LOW_MASS, LOW_MASS_HINT, OVER_HALF, Finding, Hint, Row
from kdps.store.manifest import EndpointFacts
from kdps.theory.means import NEGLIGIBLE

ANSWERS_SHOWN = 4
SIDES = {True: "above", False: "below", None: "too close to"}
LOOSE = 0.1  # A lower bound that leaves more room than this is no estimate.
WIDE = 0.25  # An interval that is wider says little.
WORTH_TELLING = 0.005  # Of the probability.
MUCH_CUT_OFF = 0.1


def is_wide(result: OddsResult) -> bool:
    return (result.width or 0) > WIDE


def is_partly_cut_off(result: OddsResult) -> bool:
    return (result.cut_off or 0) >= NEGLIGIBLE


def worth_showing(result: OddsResult, most: int) -> tuple[list[AnswerOdds], float]:
    """The likeliest answers, and the probability of all others.

    After the first two, those are left out that may be far rarer than their estimate, such as a single draw's.
    """
    answers = result.answers or []
    shown = [each for at, each in enumerate(answers) if at < 2 or each["low"] >= (each["p"] or 0) / 4][:most]
    return shown, sum(each["p"] or 0 for each in answers if each not in shown)


def odds_rows(result: OddsResult, settings: AnswersOptions) -> Iterator[Row]:
    shown, others = worth_showing(result, ANSWERS_SHOWN)
    yield from (_answer_row(each, settings) for each in shown)
    for p, meaning in [
        (others, "other answers"),
        (result.no_answer, "no answer"),
        (result.unassigned, "not explored"),
        (result.cut_off, "of all was cut off by the token limit"),
    ]:
        if p and p >= WORTH_TELLING:
            yield Row(percent(p), meaning)
    is_rough = is_wide(result) and result.draws
    yield Row(
        "leader",
        (result.leader or "open") + (f", after {counted(result.draws or 0, 'draw')}" if is_rough else ""),
    )
    right = right_text(result, settings.threshold)
    if right:
        yield Row("right", right)


def right_text(result: OddsResult, threshold: float | None) -> str | None:
    """The probability of being right, if there is a target, and its side of the threshold."""
    if result.p_right_low is None or result.p_right_high is None:
        return None
    text = estimate_text(result.p_right or 0.0, result.p_right_low, result.p_right_high)
    return text if threshold is None else f"{text}, {SIDES[result.is_above(threshold)]} {threshold:g}"


def shown_value(p: float, low: float, high: float) -> float:
    """What a probability sorts by, as it is written. Those that have only an upper bound come before all others."""
    return high - 1 if _is_upper_bound(_as_a_bound(p, low, high) or "") else p


def _as_a_bound(p: float, low: float, high: float) -> str | None:
    """The bound that says most, if no draw added to what is certain and much more is possible."""
    if p > low * (1 + 1e-6) or high <= NEGLIGIBLE:
        return None
    if p < high / 10:
        return "unknown" if high > 0.999 else f"under {percent(high)}"
    return f"over {percent(p)}" if high - p > LOOSE else None


def point_text(p: float, low: float, high: float) -> str:
    """A probability without its interval, or a bound on it."""
    return _as_a_bound(p, low, high) or percent(p)


def estimate_text(p: float, low: float, high: float) -> str:
    """A probability with its interval. A lower bound never stands as the estimate."""
    text = point_text(p, low, high)
    return (
        text if _is_upper_bound(text) or percent(low) == percent(high) else f"{text} {_interval(low, high)}"
    )


def share_text(each: AnswerOdds) -> str:
    """One answer's probability, or a bound on it."""
    return point_text(each["p"] or 0.0, each["proven_low"], each["high"])


def odds_findings(figures: OddsFigures, settings: AnswersOptions) -> Iterator[Finding]:
    """Sentences about the means over all prompts."""
    yield from leak_findings(figures.get("leak"))
    yield from map(Finding, _about_the_mean(figures, settings))
    if figures["pass_at"] and figures["mean_of"] == "right" and figures["accuracy"]:
        passes = "; ".join(f"pass@{k} {percent(p)}" for k, p in figures["pass_at"].items())
        yield Finding(f"With several tries: {passes}.")
    sides = figures["threshold"]
    if sides:
        yield Finding(
            f"The probability of being right is above {settings.threshold:g} for {sides['above']:,}, "
            f"below for {sides['below']:,}, and undecided for {sides['undecided']:,}.",
            lambda result: result.is_above(settings.threshold),
        )
    cut_off = figures["cut_off"] or 0.0
    no_answer = _unanswered(figures["no_answer"], cut_off, settings)
    if no_answer >= NEGLIGIBLE:
        yield Finding(
            f"On average {percent(no_answer)} of the probability gives no answer.",
            lambda result: _unanswered(result.no_answer, result.cut_off, settings) >= NEGLIGIBLE,
        )
    if cut_off >= NEGLIGIBLE and settings.whole_replies:
        yield Finding(
            f"{percent(cut_off)} of the replies reach the token limit unfinished. They have no answer, and count "
            "towards the upper end of each interval.",
            is_partly_cut_off,
        )
    elif cut_off >= NEGLIGIBLE:
        yield Finding(
            f"{percent(cut_off)} of the replies are cut off by the token limit, and judged by their text so far.",
            is_partly_cut_off,
        )


def odds_hints(
    result: OddsResult, settings: AnswersOptions, endpoint: EndpointFacts | None
) -> Iterator[Hint]:
    yield from leak_hints(result)
    is_unread = _unanswered(result.no_answer, result.cut_off, settings) > OVER_HALF
    if (result.cut_off or 0) > MUCH_CUT_OFF and settings.whole_replies:
        yield Hint(
            f"over {percent(MUCH_CUT_OFF, 0)} of the replies don't end within the default limit, so they have no "
            "answer. Give your own --max-new-tokens, at which a reply is judged by its text so far."
        )
    elif (result.cut_off or 0) > MUCH_CUT_OFF:
        can_stop = not (settings.stop or is_yes_or_no(settings.rule))
        yield Hint(
            f"over {percent(MUCH_CUT_OFF, 0)} of the probability is cut off at the token limit, and judged "
            f"by its text so far. Raise --max-new-tokens above {settings.max_new_tokens}"
            + (", or end answers with --stop." if can_stop else " if the answer may come later.")
        )
    if settings.scores_choices and (result.no_answer or 0) > 1 - LOW_MASS:
        yield LOW_MASS_HINT
    elif is_unread and not (settings.scores_choices or (endpoint and endpoint["filtered"])):
        yield Hint("most responses have no answer under --answer. Check the rule, and --max-new-tokens.")
    scores = {score for score in result.choice_logprobs or () if math.exp(score) > 0}
    if settings.rule == "normalized" and len(result.answers or ()) < len(scores):
        yield Hint(
            "choices that differ only in case, spacing or punctuation are added up as one answer. "
            "To keep them apart, give --answer '(?s).+'.",
            0,
        )
    can_draw_more = result.budget is None and not (endpoint and endpoint["repeats"])
    if can_draw_more and settings.own_width is None and is_wide(result) and not settings.only_leaks:
        enough = "That is enough for the mean. " if settings.aim else ""
        yield Hint(
            f"the prompt's own odds rest on only a few draws. {enough}To sharpen them, run again with --width 0.2.",
            OVER_HALF,
        )
    if result.budget is not None:
        yield Hint(
            f"the budget ran out. Run again with --budget {result.budget * 5} to redo only those.",
            0,
        )


def _unanswered(no_answer: float | None, cut_off: float | None, settings: AnswersOptions) -> float:
    """The probability of a finished reply in which the rule finds nothing."""
    return (no_answer or 0.0) - (cut_off or 0.0) * settings.whole_replies


def _about_the_mean(figures: OddsFigures, settings: AnswersOptions) -> Iterator[str]:
    p, low, high = figures["accuracy"], figures["accuracy_low"], figures["accuracy_high"]
    if p is None or low is None or high is None:
        return
    subject = 'Mean probability of "yes"' if settings.counts_yes else "Expected accuracy"
    meaning = ", as the chance that a reply names the target" if settings.rule == "contains-target" else ""
    which = "the prompts so far" if figures["missing"] else "these prompts"
    yield f"{subject}: {estimate_text(p, low, high)} on {which}{meaning}."
    if figures["failed"]:
        yield f"The interval allows for any answer to the {counted(figures['failed'], 'prompt')} that failed."
    wide_low, wide_high = figures["population_low"] or 0.0, figures["population_high"] or 0.0
    if figures["missing"]:
        yield (
            f"With the other {counted(figures['missing'], 'prompt')} it may leave that interval. Prompts with long "
            "replies finish last, so those so far are no fair sample."
        )
    elif wide_high - wide_low < 1:
        level = f"{settings.confidence * 100:g}%"
        span = mean_span(wide_low, wide_high)
        yield f"On prompts like these: {span}, which is the interval to publish. Both have {level} confidence."


def _answer_row(each: AnswerOdds, settings: AnswersOptions) -> Row:
    share, intervals = share_text(each), f" {_interval(each['low'], each['high'])}"
    if _is_upper_bound(share):
        intervals = ""
    elif (each["low"], each["high"]) == (each["proven_low"], each["proven_high"]) != (0, 1):
        intervals = (
            " (proven)" if percent(each["low"]) == percent(each["high"]) else f"{intervals[:-1]}, proven)"
        )
    name = as_written(each["answer"], each["example"])
    spans = [(answer_text(name, settings.rule), "bold"), (intervals, "")]
    if each["example"] is not None and each["example"].strip() != name:
        spans.append((f" as in {quoted(each['example'], 80)}", "dim"))
    return Row(share, spans, "cyan")


def mean_span(low: float, high: float) -> str:
    return span_text(low, high) if low >= NEGLIGIBLE else f"under {percent(high)}"


def _interval(low: float, high: float) -> str:
    return f"({span_text(low, high)})"


def span_text(low: float, high: float) -> str:
    """An interval's ends. Where it is wide, their last digits say nothing."""
    if high - low < WIDE:
        return " to ".join(dict.fromkeys(map(percent, (low, high))))
    return f"{math.floor(low * 100)}% to {math.ceil(high * 100 - 1e-9)}%"


def _is_upper_bound(text: str) -> bool:
    return text.startswith(("under", "unknown"))
