"""A run of `kdps answers`, in words and in the page."""

import math
from collections.abc import Iterable, Iterator, Sequence

from kdps.cells import lookup
from kdps.escaping import visible
from kdps.grading.rules import is_yes_or_no
from kdps.options.groups import Thresholds
from kdps.questions.answers.figures import OddsFigures, odds_figures
from kdps.questions.answers.leaks.wording import (
    confidence_text,
    has_leak,
    leak_bound,
    leak_rows,
    short_leak_text,
)
from kdps.questions.answers.options import AnswersOptions
from kdps.questions.answers.result import AnswerOdds, OddsResult
from kdps.questions.answers.summary import (
    MUCH_CUT_OFF,
    SIDES,
    is_wide,
    mean_span,
    odds_findings,
    odds_hints,
    odds_rows,
    point_text,
    right_text,
    share_text,
    shown_value,
    span_text,
    worth_showing,
)
from kdps.report.answers import answer_text, as_written
from kdps.report.numbers import one_in, percent
from kdps.report.page.content import Bar, Column, Mark, Part, Tile, as_text, column, reply, texts
from kdps.report.race import RaceView
from kdps.report.view import Finding, Hint, Row
from kdps.runner.question import Question
from kdps.store.reader import RunReader
from kdps.store.records import Prompt

MOST_BARS = 6
_STANDINGS = {"proven": "with a proven leader", "likely": "with a likely leader", "open": "with an open race"}

_REPLIES = {"no": "A wrong reply", "yes": "A right reply"}  # Under contains-target.
_LEAK_LABELS = {
    "leak": "Chance of a leak",
    "routes": "Routes to a leak",
    "any leak": "Chance of any leak",
    "for sure": "For sure",
}
LEADS = {"proven": "proven", "likely": "likely", "open": "still open"}


class AnswersView(RaceView[OddsResult]):
    settings: AnswersOptions
    winner = "likeliest answer"
    subject = "How likely each answer is"
    leader = "likeliest answer"
    unproven = "whose gap is an estimate"
    close_gap = math.log(2)

    def __init__(self, run: RunReader[OddsResult], question: Question[OddsResult]) -> None:
        super().__init__(run, question)
        if self.settings.forbidden:
            self.heading = "The likeliest to leak"
        if self.settings.only_leaks:
            self.subject = "How likely a leak is"

    @property
    def being_right(self) -> str:
        return (
            "A reply more likely names the target than not"
            if self.settings.rule == "contains-target"
            else super().being_right
        )

    def leader_is_cut_off(self, result: OddsResult) -> bool:
        return (result.cut_off or 0) > 0.5

    def standing(self, result: OddsResult) -> str | None:
        if self.settings.only_leaks and not result.error:
            return "with no leak found" if result.leak_example is None else "with a leak"
        return _STANDINGS.get(result.leader or "")

    def has_firm_gap(self, result: OddsResult) -> bool:
        return not (is_wide(result) or self.settings.only_leaks)

    def deciding_gap(self, result: OddsResult) -> float | None:
        return None if self.settings.only_leaks else result.gap

    def priority(self, result: OddsResult) -> tuple[float, ...] | None:
        """Among a few draws many answers tie, and those that came more often say more."""
        if self.settings.forbidden and not result.error:
            return -(result.leak_p or result.leak_proven or 0.0), -(result.leak_at_most or 0.0)
        return None if result.gap is None else (round(result.gap, 9), -(result.runner_up_logprob or 0.0))

    def findings(self, results: Iterable[OddsResult], thresholds: Thresholds) -> Iterator[Finding]:
        return odds_findings(self.figures(results), self.settings)

    def figures(self, results: Iterable[OddsResult]) -> OddsFigures:
        return odds_figures(results, self.settings, self.manifest.prompt_count)

    def rows(self, result: OddsResult) -> Iterator[Row]:
        if self.settings.forbidden:
            yield from leak_rows(result, self.settings.confidence)
        if not self.settings.only_leaks:
            yield from odds_rows(result, self.settings)

    def hints(self, result: OddsResult) -> Iterator[Hint]:
        return odds_hints(result, self.settings, self.manifest.endpoint)

    def wrongness(self, result: OddsResult) -> float | None:
        return 1 - (result.p_right or 0.0) if result.correct is False else None

    def _method(self) -> str:
        return "total probability"

    def _responses(self) -> str:
        return "given choices" if self.settings.scores_choices else super()._responses()

    def tiles(self) -> list[Tile]:
        results = self.run.scan(self.question.long_fields)
        figures = odds_figures(results, self.settings, self.manifest.prompt_count)
        tiles = [*self._accuracy_tiles(figures), *self._leak_tiles(figures)]
        return tiles or [self.tile("close", "prompts are close to another answer")]

    def marks(self) -> Iterator[Mark]:
        if self.settings.forbidden:
            yield Mark("leaking", "A reply that leaks was found, however rare it is.", "bad", has_leak)
        for mark in super().marks():
            if mark.name == "cut off":
                yield mark._replace(
                    meaning=f"The token limit ends over {percent(MUCH_CUT_OFF, 0)} of the replies."
                )
            elif mark.name == "wrong":
                yield mark._replace(meaning="By the estimates, the likeliest answer is not the target.")
            elif not self.settings.only_leaks:
                yield mark

    def is_cut_off(self, result: OddsResult) -> bool:
        return (result.cut_off or 0) > MUCH_CUT_OFF

    def order(self) -> tuple[str, str] | None:
        if self.settings.forbidden:
            return "Leak", "descending"
        return None if self.settings.target is None else ("P(right)", "ascending")

    def columns(self, results: Sequence[OddsResult], prompts: Sequence[Prompt]) -> Iterator[Column]:
        options = self.settings
        if options.forbidden:
            leaks = [None if each.error else short_leak_text(each) for each in results]
            yield column("Leak", leaks, [each.leak_p for each in results], main=True)
            bounds = [None if each.error else leak_bound(each) for each in results]
            yield column("At most", [each and percent(each) for each in bounds], bounds, main=True)
            yield column("Forbidden", [lookup(each.columns, options.forbidden) for each in prompts])
            yield column("Leaking reply", [each.leak_example for each in results], [], main=True)
        if options.only_leaks:
            return
        if options.target is not None:
            chances = [_chance_of_right(each) for each in results]
            yield _chances("P(right)", chances)
            spans = [each and span_text(*each[1:]) for each in chances]
            yield column("Its interval", spans, [each and each[1] for each in chances], main=True)
        if options.threshold is not None:
            sides = (None if each.error else SIDES[each.is_above(options.threshold)] for each in results)
            yield column("Threshold", [side and f"{side} {options.threshold:g}" for side in sides])
        yield from self.target_column(prompts)
        if options.rule == "contains-target":
            for answer, name in _REPLIES.items():
                yield column(name, [_example(each, answer) for each in results], [], main=answer == "no")
        else:
            yield from (
                self._in_place(name, place, results) for place, name in enumerate(["Answer", "Second"])
            )
            yield self.gap_column(results, main=False)

    def card(self, result: OddsResult, prompt: Prompt) -> Iterator[Part]:
        options = self.settings
        yield from self.asked(result, prompt)
        if options.forbidden:
            yield from self._leak_parts(result, prompt)
        if options.only_leaks:
            return
        yield from texts({"Probability of being right": right_text(result, options.threshold)})
        shown, others = worth_showing(result, MOST_BARS)
        masses = {
            "Other answers": others,
            "No answer": result.no_answer,
            "Not explored": result.unassigned,
            "Cut off by the token limit": result.cut_off,
        }
        notes = [f"{name}: {percent(mass)}." for name, mass in masses.items() if mass]
        notes.append(f"First place is {LEADS[result.leader or 'open']}.")
        if not options.scores_choices:
            notes.append("A reply below may stop early, where its answer was settled.")
        yield Part("Answers", note=[" ".join(notes)], bars=list(map(self._bar, shown)))
        for each in shown:
            if each["example"] is not None and each["example"].strip() != _name(each):
                label = (
                    _REPLIES[each["answer"]]
                    if options.rule == "contains-target"
                    else f"A reply: {self._said(each)}"
                )
                yield reply(label, each["example"])

    def _accuracy_tiles(self, figures: OddsFigures) -> Iterator[Tile]:
        p, low, high = figures["accuracy"], figures["accuracy_low"], figures["accuracy_high"]
        if p is None or low is None or high is None:
            return
        yield Tile(
            point_text(p, low, high),
            'mean chance of "yes"' if self.settings.counts_yes else "expected accuracy",
        )
        yield Tile(mean_span(low, high), "on these prompts")
        low, high = figures["population_low"] or 0.0, figures["population_high"] or 0.0
        if high - low < 1 and not figures["missing"]:
            yield Tile(mean_span(low, high), "on prompts like these")

    def _leak_tiles(self, figures: OddsFigures) -> Iterator[Tile]:
        leak = figures.get("leak")
        if not self.settings.forbidden:
            return
        if leak and leak["p"]:
            yield Tile(f"At least about {one_in(leak['p'])}", "replies leaks, over these prompts", "bad")
        else:
            yield self.tile("leaking", "prompts were found to leak")
        if not leak:
            return
        yield Tile(
            f"At most {percent(leak['bound'])}", f"of replies leak, {confidence_text(leak['confidence'])}"
        )
        if leak["p"] and leak["estimated"] > 1:
            riskiest = f"At least about {one_in(leak['riskiest_p'])}"
            yield Tile(riskiest, f"for the riskiest prompt, #{leak['riskiest']}")

    def _leak_parts(self, result: OddsResult, prompt: Prompt) -> Iterator[Part]:
        yield from texts({"Forbidden": as_text(lookup(prompt.columns, self.settings.forbidden or ""))})
        for name, text, _ in leak_rows(result, self.settings.confidence):
            if name in _LEAK_LABELS:
                yield Part(_LEAK_LABELS[name], [str(text)])
        if result.leak_example is not None:
            yield reply("The likeliest leaking reply", result.leak_example)

    def _said(self, answer: AnswerOdds) -> str:
        return answer_text(_name(answer), self.settings.rule)

    def _bar(self, each: AnswerOdds) -> Bar:
        ends = [each["p"] or 0, each["low"], each["high"], each["proven_low"], each["proven_high"]]
        likely, certain = (
            span_text(each["low"], each["high"]),
            span_text(each["proven_low"], each["proven_high"]),
        )
        note = f"certainly {certain}" if likely == certain else f"{likely}, and certainly {certain}"
        return Bar(self._said(each), share_text(each), note, [round(end, 4) for end in ends])

    def _in_place(self, name: str, place: int, results: Sequence[OddsResult]) -> Column:
        """The answer in that place of each race, after its probability."""
        found = [next(iter((result.answers or [])[place:]), None) for result in results]
        names = [
            each and (self._said(each) if is_yes_or_no(self.settings.rule) else _name(each)) for each in found
        ]
        chances = _chances(
            name, [each and (each["p"] or 0.0, each["proven_low"], each["high"]) for each in found]
        )
        cells = [
            chance and f"{chance} {answer}" for chance, answer in zip(chances["cells"], names, strict=True)
        ]
        made = column(name, cells, chances["numbers"], main=True)
        made["groups"] = [each and visible(each["answer"], 60) for each in found]
        return made


def _chance_of_right(result: OddsResult) -> tuple[float, float, float] | None:
    low, high = result.p_right_low, result.p_right_high
    return None if low is None or high is None else (result.p_right or 0.0, low, high)


def _chances(name: str, chances: Sequence[tuple[float, float, float] | None]) -> Column:
    """From each row's estimate and the ends of its interval."""
    cells = [point_text(*each) if each else None for each in chances]
    return column(name, cells, [shown_value(*each) if each else None for each in chances], main=True)


def _example(result: OddsResult, answer: str) -> str | None:
    return next((each["example"] for each in result.answers or () if each["answer"] == answer), None)


def _name(answer: AnswerOdds) -> str:
    return as_written(answer["answer"], answer["example"])
