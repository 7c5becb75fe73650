"""A run of `kdps answers` in the page."""

from collections.abc import Sequence

from kdps.escaping import visible
from kdps.questions.odds_result import OddsResult
from kdps.questions.odds_text import SIDES, as_written, percent, right_text, worth_showing
from kdps.report.page.values import Column, column, json_numbers
from kdps.settings.measuring import Settings
from kdps.store.records import Result

MOST_BARS = 6


def odds_card(result: Result, threshold: float | None) -> dict[str, object] | None:
    """A prompt's likeliest answers as bars, and where the rest of its probability is."""
    if not isinstance(result, OddsResult) or result.answers is None:
        return None
    shown, others = worth_showing(result, MOST_BARS)
    bars = [
        {
            "answer": visible(as_written(each["answer"], each["example"])),
            "example": visible(each["example"] or ""),
            "p": percent(each["p"]) if each["p"] is not None else "not found",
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


def odds_columns(settings: Settings, results: Sequence[Result]) -> list[Column]:
    found = [result if isinstance(result, OddsResult) and not result.error else None for result in results]
    columns = [
        column("Answer", [_with_odds(each, 0) for each in found], main=True)
        | {"groups": [each and each.best_key and visible(each.best_key) for each in found]},
        column("Second", [_with_odds(each, 1) for each in found], main=True),
    ]
    if settings.target is not None:
        columns.append(column("P(right)", [each and round(each.p_right or 0.0, 4) for each in found]))
    if (level := settings.threshold) is not None:
        columns.append(
            column("Threshold", [each and f"{SIDES[each.is_above(level)]} {level:g}" for each in found])
        )
    return [*columns, column("First place", [each and each.leader for each in found])]


def _with_odds(result: OddsResult | None, place: int) -> str | None:
    """The answer in that place of the race, after its probability."""
    if result is None or len(answers := result.answers or []) <= place:
        return None
    p = answers[place]["p"]
    return f"{percent(p) if p else 'not found:'} {as_written(answers[place]['answer'], answers[place]['example'])}"


def _range(low: float, high: float) -> str:
    return " to ".join(dict.fromkeys(map(percent, (low, high))))
