"""What a run puts on the page. A question's own `Page` replaces the parts that don't suit it."""

import statistics
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Generic

from kdps.arrays import Floats
from kdps.cells import lookup
from kdps.escaping import quoted, visible
from kdps.grading.defaults import rule_sentence
from kdps.options.groups import USUAL_EPSILON, Thresholds
from kdps.report.frames import Frame
from kdps.report.numbers import ratio
from kdps.report.page.values import Column, Panel, as_text, column, json_numbers, json_texts
from kdps.runner.run import Run
from kdps.runner.summary import advice
from kdps.store.records import Prompt, R, Result

SHOWN = 120  # Characters of a prompt or a response in a sentence.
_NUMBERS = ("index", "status", "fork", "gap", "gap_low", "gap_high")
_TEXTS = ("best", "runner_up", "fork_prefix", "fork_best", "fork_runner_up", "best_key", "runner_up_key")


class Page(Generic[R]):
    """The page of a race between two responses. The methods up to `telling` are those to replace."""

    subject = "How close each prompt is to another response"
    leader = "best response"
    unproven = "unproven"  # What a map calls a prompt whose gap isn't exact.
    sorted_by: str | None = None  # A column, if not the gap.

    def __init__(self, run: Run) -> None:
        self.run = run

    def columns(self, results: Sequence[R]) -> list[Column]:
        """The table's columns with the answers."""
        return [
            column("Best response", [result.best for result in results], main=True),
            column("Runner-up", [result.runner_up for result in results], main=True),
        ]

    def cards(self, results: Sequence[R]) -> Panel:
        """Further lists for the card of the selected prompt, with an entry for each result."""
        return {}

    def tiles(self, results: Sequence[R]) -> dict[str, str]:
        """The figures at the top, by what they count."""
        return self.counts(results, "proven", sum(result.is_proven for result in results))

    def interest(self, result: R) -> tuple[float, ...]:
        """How well the prompt would open the page. The question's own priority decides a tie."""
        return ()

    def telling(self, result: R, prompt: str) -> str:
        """The sentence that opens the page."""
        gap = result.gap or 0.0
        if result.best is None:
            return f"The smallest gap, {gap:.2f} nats, is for {prompt}"
        lead = "ties with" if gap < self.run.manifest.tolerance else f"is {ratio(gap)} times as likely as"
        second = "the runner-up" if result.runner_up is None else quoted(result.runner_up, SHOWN)
        return f"The closest race is for {prompt}: {quoted(result.best, SHOWN)} {lead} {second}."

    @cached_property
    def frame(self) -> Frame:
        return Frame.of(self.run.prompts.texts)

    @property
    def shared_lines(self) -> list[str | None]:
        return json_texts(self.frame, keep_lines=True)

    def counts(self, results: Sequence[R], name: str, count: int) -> dict[str, str]:
        """Tiles for the prompts, for one count among them, and for any that failed."""
        tiles = {"prompt" if len(results) == 1 else "prompts": f"{len(results):,}", name: f"{count:,}"}
        return tiles | {"failed": f"{self.run.failures:,}"} if self.run.failures else tiles

    def most_telling(self, results: Sequence[R]) -> str | None:
        priority = self.run.question.priority
        listed = sorted(filter(priority, results), key=lambda result: priority(result) or ())
        if not listed:
            return None
        result = max(listed, key=self.interest)
        return self.telling(result, quoted(self.frame.inside(self.run.prompts[result.index].text), SHOWN))

    def findings(self, results: Sequence[R]) -> Iterator[str]:
        """The most telling prompt, the typical one, and then what the run's question has to say."""
        question = self.run.question
        yield from filter(None, [self.most_telling(results)])
        gaps = [result.gap for result in results if result.gap is not None]
        if len(gaps) > 1:
            median = statistics.median(gaps)
            lead = f"the leader is {ratio(median)} times as likely as the runner-up"
            yield f"The median gap is {median:.2f} nats: {lead}."
        judged = [result.correct for result in results if result.correct is not None]
        if judged:
            yield f"{question.being_right} for {sum(judged):,} of {len(judged):,}."
        yield from filter(None, [rule_sentence(self.run.settings)])
        yield from (line for line in question.findings(results, Thresholds()) if not line.startswith(" "))

    def heading(self, results: Sequence[R], epsilon: float | None) -> Panel:
        """The parts that say what the run measured."""
        return {
            "heading": visible(self.run.manifest.model),
            "method": self.run.question.describe(),
            "rivals": self.leader,
            "tolerance": self.run.manifest.tolerance,
            "epsilon": USUAL_EPSILON if epsilon is None else epsilon,
            "settings": self._settings(),
            "warnings": list(map(visible, advice(self.run.question, results))),
        }

    def points(self, results: Sequence[R], prompts: Sequence[Prompt]) -> Panel:
        """A list for each thing that the card shows, with an entry for each result. Lists of nothing are left out."""
        points: Panel = {"prompt": json_texts((prompt.text for prompt in prompts), keep_lines=True)}
        points |= {name: [getattr(result, name) for result in results] for name in _NUMBERS}
        texts = {name: json_texts(getattr(result, name) for result in results) for name in _TEXTS}
        texts["note"] = json_texts(result.error or result.note for result in results)
        texts["thought"] = json_texts((result.thought for result in results), keep_lines=True)
        points |= {name: each for name, each in texts.items() if each.count(None) < len(each)}
        return points | self.cards(results)

    def all_columns(self, results: Sequence[R]) -> list[Column]:
        margins = [result.margin and round(result.margin, 4) for result in results]
        has_margins = any(margin is not None for margin in margins)
        return self.columns(results) + ([column("Margin of the target", margins)] if has_margins else [])

    def input_columns(self, prompts: Sequence[Prompt], named: Sequence[str]) -> list[Column]:
        """The columns that the run uses, and those `named`. A page gets passed on, and the others may be private."""
        names = dict.fromkeys([*self.run.settings.columns, *named])
        return [column(name, [lookup(prompt.columns, name) for prompt in prompts]) for name in names]

    def _settings(self) -> list[tuple[str, str]]:
        manifest, settings = self.run.manifest, self.run.settings
        idle = {*settings.unused(), *([] if settings.thinking == "greedy" else ["max_thought_tokens"])}
        shown = {name: option.flag for name, option in settings.offered().items() if name not in idle}
        values = settings.stored_values().items()
        given = {
            shown[name]: value for name, value in values if name in shown and value not in (None, "", (), {})
        }
        facts = {
            "tolerance, nats": manifest.tolerance,
            "device": manifest.device,
            "created": manifest.created,
        }
        return [
            (name, visible(as_text(value) or ""))
            for name, value in {**given, **facts, **manifest.versions}.items()
        ]


def page_of(run: Run) -> Page[Result]:
    page: Page[Result] = (run.question.page or Page)(run)
    return page


def coordinates(places: Floats) -> Panel:
    """From places [points, 3]."""
    return dict(zip(("x", "y", "height"), json_numbers(places.T, 6), strict=True))
