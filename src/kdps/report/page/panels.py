"""What a run puts on the page. A question's own `Page` replaces the parts that don't suit it."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Generic, cast

from kdps.cells import lookup
from kdps.escaping import visible
from kdps.options.groups import USUAL_EPSILON, Thresholds
from kdps.report.answers import answer_text, target_text
from kdps.report.findings import findings, preface
from kdps.report.frames import Frame
from kdps.report.numbers import is_tie, ratio
from kdps.report.page.content import Column, Line, Mark, Panel, Part, Tile, as_text, column, reply, texts
from kdps.report.page.listing import MOST_ROWS, Listing
from kdps.runner.question import Finding
from kdps.runner.run import Run
from kdps.runner.summary import Summary
from kdps.store.manifest import Manifest
from kdps.store.records import Prompt, R, Result


class Page(Generic[R]):
    """The page of a race between two responses. The methods up to `order` are those to replace."""

    subject = "How close each prompt is to another response"
    leader = "best response"
    unproven = "unproven"  # What a map calls a prompt whose gap isn't exact.
    close_gap = math.sqrt(USUAL_EPSILON)

    def __init__(self, run: Run) -> None:
        self.run, self.question = run, run.question

    def tiles(self) -> list[Tile]:
        """The answer to the run's question."""
        return [self.tile("close", "prompts are close to another response")]

    def marks(self) -> Iterator[Mark]:
        if self.run.settings.target is not None:
            meaning = f"The {self.question.winner} is not the target."
            yield Mark("wrong", meaning, "bad", lambda result: result.correct is False)
        meaning = f"The {self.leader} is under {ratio(self.close_gap)} times as likely as the runner-up."
        yield Mark("close", meaning, "doubt", self._is_close)
        if not (self.run.manifest.labels or self.run.settings.scores_choices):
            yield Mark("cut off", "The token limit ended the reply.", "", self.is_cut_off)

    def is_cut_off(self, result: R) -> bool:
        return self.question.is_cut_off(result)

    def columns(self, results: Sequence[R], prompts: Sequence[Prompt]) -> Iterator[Column]:
        """Those that follow the prompt and its marks."""
        yield from self.target_column(prompts)
        yield column("Best response", [result.best for result in results], [], main=True)
        yield column("Runner-up", [result.runner_up for result in results], [], main=True)
        yield self.gap_column(results)
        margins = [result.margin and round(result.margin, 4) for result in results]
        if any(margin is not None for margin in margins):
            yield column("Margin of the target", margins)

    def card(self, result: R, prompt: Prompt) -> Iterator[Part]:
        """All that is known about a prompt that didn't fail."""
        yield from self.asked(result, prompt)
        start = len((result.fork_prefix or "").rstrip("\ufffd"))
        race = [
            ("Best response", result.best, result.fork_best, result.best_key),
            ("Runner-up", result.runner_up, result.fork_runner_up, result.runner_up_key),
        ]
        for label, text, token, answer in race:
            if text is not None:
                note = "" if answer is None else f"Answer: {answer_text(answer, self.run.settings.rule)}"
                yield reply(label, text, (start, start + len(token)) if token else None, note)
        if result.fork is not None:
            yield Part(
                "They part at",
                [f'token {result.fork + 1}: "{result.fork_best}" or "{result.fork_runner_up}"'],
            )
        yield from self.gap_part(result)

    def order(self) -> tuple[str, str] | None:
        """The column by which the table starts, and "ascending" or "descending". Else it has the order of `show`."""
        return None

    def tile(self, mark: str, label: str) -> Tile:
        return Tile(f"{self.listing.marked(mark):,} of {self.listing.total:,}", label)

    def asked(self, result: R, prompt: Prompt) -> Iterator[Part]:
        """The prompt with its target, and any thought."""
        yield from self.listing.prompt_parts(prompt)
        yield from texts({"Target": target_text(self.run.manifest, prompt), "Thought": result.thought})

    def target_column(self, prompts: Sequence[Prompt]) -> Iterator[Column]:
        if self.run.settings.target is not None:
            yield column("Target", [target_text(self.run.manifest, prompt) for prompt in prompts], main=True)

    def gap_column(self, results: Sequence[R], *, main: bool = True) -> Column:
        gaps = [self.question.deciding_gap(result) for result in results]
        cells = [
            None if gap is None else gap_text(gap, self.run.manifest) + " ◇" * (result.status == "bounded")
            for gap, result in zip(gaps, results, strict=True)
        ]
        return column("Gap", cells, gaps, main=main)

    def gap_part(self, result: R) -> Iterator[Part]:
        gap, low, high = result.gap, result.gap_low or 0.0, result.gap_high
        if gap is None:
            return
        lead = f"{gap:.4f} nats: the {self.leader} is {ratio(gap)} times as likely as the runner-up."
        known = f"at least {low:.4f}" if high is None else f"between {low:.4f} and {high:.4f}"
        doubt = f"That is an estimate. The true gap is {known}." if low or high else "That is an estimate."
        yield Part("Gap", [lead], note=[doubt] if result.status == "bounded" else ())

    @cached_property
    def listing(self) -> Listing:
        failed = [
            Mark("failed", "It couldn't be measured, and its card says why.", "bad", lambda each: each.error)
        ]
        return Listing([*self.marks(), *failed * bool(self.run.failures)], Frame.of(self.run.prompts.texts))

    def panel(self, results: Sequence[R] | None = None, named: Sequence[str] = ()) -> Panel:
        """The panel of these results, or of all. Of the input's other columns it has those that are `named`."""
        run, summary = self.run, Summary(self.run, 0, None)
        if results is None:
            results = self.listing.first(cast(Iterable[R], run.scan()), self._rank)
        else:
            results = list(self.listing.count(results))
        prompts = run.prompts.take([result.index for result in results])

        def linked(finding: Finding) -> list[int]:
            return [
                each.index for each in results if finding.about and not each.error and finding.about(each)
            ]

        lines = [
            Line([each.text.strip()], linked(each), "indented" if each.text.startswith(" ") else "")
            for each in findings(run, summary, Thresholds())
        ]
        lines += (Line([each.text], linked(each), "doubt") for each in summary.advice())
        lines.append(Line([" ".join(preface(run, summary))], look="quiet"))
        rows = self.rows(results, prompts, input_columns(prompts, named))
        return about(run) | rows | {"subject": self.subject, "tiles": self.tiles(), "lines": lines}

    def rows(self, results: Sequence[R], prompts: Sequence[Prompt], further: Sequence[Column] = ()) -> Panel:
        """The table and the cards, with `further` columns."""
        cards = map(self.whole_card, results, prompts)
        return self.listing.panel(results, [result.index for result in results], prompts, cards) | {
            "columns": [*self.columns(results, prompts), *further],
            "order": sorted(range(len(results)), key=lambda at: self._rank(results[at])),
            "sorted": self.order(),
        }

    def whole_card(self, result: R, prompt: Prompt) -> Iterator[Part]:
        yield from self.asked(result, prompt) if result.error else self.card(result, prompt)
        yield from texts({"Why it failed": result.error, "Note": result.note})

    def _is_close(self, result: R) -> bool:
        gap = self.question.deciding_gap(result)
        return gap is not None and gap < self.close_gap

    def _rank(self, result: R) -> tuple[float, ...]:
        """As `show` lists them, but a table that can't hold all keeps those that failed or are wrong."""
        is_full = len(self.run) > MOST_ROWS
        urgency = -1.0 if result.error else -(self.question.wrongness(result) or 0.0)
        return urgency * is_full, *(self.question.priority(result) or [math.inf])


def page_of(run: Run) -> Page[Result]:
    page: Page[Result] = (run.question.page or Page)(run)
    return page


def about(run: Run) -> Panel:
    """The parts of a panel that say what the run measured."""
    manifest, settings = run.manifest, run.settings
    idle = {*settings.unused(), *([] if settings.thinking == "greedy" else ["max_thought_tokens"])}
    shown = {name: option.flag for name, option in settings.offered().items() if name not in idle}
    values = settings.stored_values().items()
    given = {
        shown[name]: value for name, value in values if name in shown and value not in (None, "", (), {})
    }
    facts = {"tolerance, nats": manifest.tolerance, "device": manifest.device, "created": manifest.created}
    return {
        "name": visible(run.path.resolve().name),
        "heading": manifest.model,
        "method": run.question.describe(),
        "settings": [
            (name, as_text(value) or "") for name, value in {**given, **facts, **manifest.versions}.items()
        ],
    }


def input_columns(prompts: Sequence[Prompt], named: Sequence[str]) -> list[Column]:
    """Only those that are `named`. A page gets passed on, and the others may be private."""
    return [
        column(name, [lookup(prompt.columns, name) for prompt in prompts]) for name in dict.fromkeys(named)
    ]


def gap_text(gap: float, manifest: Manifest) -> str:
    return "tie" if is_tie(gap, manifest.tolerance) else f"{gap:.3f} ({ratio(gap)}×)"
