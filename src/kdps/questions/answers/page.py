"""A run of `kdps answers` in the page."""

import math
from collections.abc import Sequence
from typing import cast

from kdps.escaping import quoted, visible
from kdps.questions.answers.figures import odds_figures
from kdps.questions.answers.leaks.wording import leak_text
from kdps.questions.answers.options import AnswersOptions
from kdps.questions.answers.result import OddsResult
from kdps.questions.answers.summary import SIDES, estimate_text, right_text, share_text, worth_showing
from kdps.report.numbers import as_written, percent
from kdps.report.page.panels import SHOWN, Page
from kdps.report.page.values import Column, Panel, column, json_numbers

MOST_BARS = 6


class AnswersPage(Page[OddsResult]):
    subject = "How likely each answer is"
    leader = "likeliest answer"
    unproven = "whose gap is an estimate"

    @property
    def _options(self) -> AnswersOptions:
        return cast(AnswersOptions, self.run.settings)

    def columns(self, results: Sequence[OddsResult]) -> list[Column]:
        return _columns(self._options, results)

    def cards(self, results: Sequence[OddsResult]) -> Panel:
        return {"odds": [_card(result, self._options.threshold) for result in results]}

    def tiles(self, results: Sequence[OddsResult]) -> dict[str, str]:
        tiles = self.counts(results, "with a proven leader", sum(result.is_proven for result in results))
        figures = odds_figures(results, self._options, self.run.manifest.prompt_count)
        p, low, high = figures["accuracy"], figures["accuracy_low"], figures["accuracy_high"]
        if p is not None and low is not None and high is not None:
            name = 'mean chance of "yes"' if self._options.counts_yes else "expected accuracy"
            tiles[name] = estimate_text(p, low, high).partition(" (")[0]
        return tiles

    def interest(self, result: OddsResult) -> tuple[float, ...]:
        """A race between two rare answers says little."""
        return tuple(each["p"] or 0.0 for each in (result.answers or [])[1:2])

    def telling(self, result: OddsResult, prompt: str) -> str:
        named = [
            f"{quoted(as_written(each['answer'], each['example']), SHOWN)} at {share_text(each)}"
            for each in (result.answers or [])[:2]
        ]
        if len(named) < 2:
            return super().telling(result, prompt)
        return f"The strongest second answer is to {prompt} The model gives {named[0]}, and {named[1]}."


def _card(result: OddsResult, threshold: float | None) -> dict[str, object] | None:
    """A prompt's likeliest answers as bars, and where the rest of its probability is."""
    if result.answers is None:
        return None
    shown, others = worth_showing(result, MOST_BARS)
    bars = [
        {
            "answer": visible(as_written(each["answer"], each["example"])),
            "example": visible(each["example"] or ""),
            "p": share_text(each),
            "title": f"{_range(each['low'], each['high'])}; proven {_range(each['proven_low'], each['proven_high'])}",
            "marks": json_numbers(
                [each["p"] or 0, each["low"], each["high"], each["proven_low"], each["proven_high"]], 4
            ),
        }
        for each in shown
    ]
    masses = {
        "other answers": others,
        "no answer": result.no_answer,
        "not explored": result.unassigned,
        "cut off by the token limit": result.cut_off,
    }
    rest = "; ".join(f"{name} {percent(mass)}" for name, mass in masses.items() if mass)
    return {"bars": bars, "rest": rest, "leader": result.leader, "right": right_text(result, threshold)}


def _columns(settings: AnswersOptions, results: Sequence[OddsResult]) -> list[Column]:
    found = [None if result.error else result for result in results]
    columns = [
        column("Answer", [_with_odds(each, 0) for each in found], main=True)
        | {"groups": [each and each.best_key and visible(each.best_key) for each in found]},
        column("Second", [_with_odds(each, 1) for each in found], main=True),
    ]
    if settings.forbidden:
        risks = json_numbers([math.log10(each.leak_p) if each.leak_p else None for each in results])
        leaks = [
            column("Leak", [each and leak_text(each).partition(" (")[0] for each in found], main=True)
            | {"numbers": risks},
            column("Leaking reply", [each and each.leak_example for each in found], main=True),
        ]
        columns = leaks if settings.only_leaks else [*columns, *leaks]
    if settings.target is not None:
        columns.append(column("P(right)", [each and round(each.p_right or 0.0, 4) for each in found]))
    level = settings.threshold
    if level is not None:
        columns.append(
            column("Threshold", [each and f"{SIDES[each.is_above(level)]} {level:g}" for each in found])
        )
    return [*columns, column("First place", [each and each.leader for each in found])]


def _with_odds(result: OddsResult | None, place: int) -> str | None:
    """The answer in that place of the race, after its probability."""
    answers = (result and result.answers) or []
    if len(answers) <= place:
        return None
    return f"{share_text(answers[place])} {as_written(answers[place]['answer'], answers[place]['example'])}"


def _range(low: float, high: float) -> str:
    return " to ".join(dict.fromkeys(map(percent, (low, high))))
