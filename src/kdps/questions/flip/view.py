"""A run of `kdps flip`, in words and in the page."""

import math
from collections.abc import Iterable, Iterator, Sequence

from kdps.escaping import counted, visible
from kdps.grading.interface import NO_MATCH
from kdps.options.groups import Thresholds
from kdps.questions.flip.edits.kinds import OF_THE_LIST
from kdps.questions.flip.endpoint_trials import UNSTEADY
from kdps.questions.flip.options import FlipOptions
from kdps.questions.flip.result import FlipResult
from kdps.questions.flip.summary import (
    LEGEND,
    LEVELS,
    Answer,
    edit_lines,
    flip_findings,
    flip_rows,
    flipped_answer,
    level_of,
    may_be_reworded,
    own_answer,
    pieces,
    tries,
)
from kdps.report.numbers import percent
from kdps.report.page.content import Column, Mark, Part, Span, Tile, column, reply, texts
from kdps.report.race import RaceView
from kdps.report.view import LOW_MASS, LOW_MASS_HINT, OVER_HALF, Finding, Hint, Row
from kdps.runner.question import Question
from kdps.store.reader import RunReader
from kdps.store.records import Prompt

MOST_WORDS = 400
_CLASSES = {name: f"level-{at}" for at, name in enumerate(LEVELS, 1)}


class FlipView(RaceView[FlipResult]):
    settings: FlipOptions
    winner = "answer as written"
    heading = "The easiest to flip"
    subject = "What flips each answer"

    def __init__(self, run: RunReader[FlipResult], question: Question[FlipResult]) -> None:
        super().__init__(run, question)
        self.leader = "best response" if self.settings.scores_choices else "chosen token"

    def standing(self, result: FlipResult) -> str | None:
        return None if result.error else "with a flip" if result.flip_edits else "with none found"

    def priority(self, result: FlipResult) -> tuple[float, ...] | None:
        if result.error:
            return None
        return len(result.flip_edits or ()) or math.inf, -(result.flip_share or 0.0), result.gap or 0.0

    def findings(self, results: Iterable[FlipResult], thresholds: Thresholds) -> Iterator[Finding]:
        return flip_findings([result for result in results if not result.error], self.manifest)

    def legend(self) -> list[tuple[str, str]]:
        return LEGEND if set(self.settings.edits) - OF_THE_LIST and not self.manifest.endpoint else []

    def rows(self, result: FlipResult) -> Iterator[Row]:
        return flip_rows(result, self.manifest)

    def hints(self, result: FlipResult) -> Iterator[Hint]:
        settings = self.settings
        if result.choice_logprobs and sum(map(math.exp, result.choice_logprobs)) < LOW_MASS:
            yield LOW_MASS_HINT
        if result.best_key == NO_MATCH:
            yield Hint("the response has no answer under --answer. Check the rule against it.", OVER_HALF)
        if result.best_ending == "length" and settings.rule == "normalized":
            yield Hint(
                f"the response is cut off at {counted(settings.max_new_tokens, 'token')}, and any other wording "
                "counts as a flip. Give --choices, end the answer with --stop, or read it with an --answer rule."
            )
        elif result.best_ending == "length" and not self._is_closed:
            yield Hint(
                f"the response is cut off at {counted(settings.max_new_tokens, 'token')}, and may yet give "
                "another answer. Raise --max-new-tokens, or give --choices.",
                OVER_HALF,
            )
        elif result.flip_cut_off:
            yield Hint(
                "the flip gives a response that is cut off, and may yet answer. Raise --max-new-tokens."
            )
        elif may_be_reworded(result, self.manifest):
            yield Hint(
                "the flip gives a longer or shorter wording of the answer. A rule such as --answer "
                "contains-target counts those as one."
            )
        if result.note == UNSTEADY:
            yield Hint(UNSTEADY, 0)
            return
        if result.too_close and self.manifest.endpoint:
            yield Hint("a variant's other answer didn't come a second time, so it counts as no flip.")
        elif result.too_close and not result.flip_edits:
            yield Hint("a variant's other answer is within rounding. --dtype float32 may decide it.")
        if result.tried == 0:
            yield Hint("the model would see no edit of these kinds. Give other --edits.")
        elif result.budget is not None and not result.flip_edits:
            limit = (
                f"--budget {settings.budget}"
                if result.budget < settings.max_tries and settings.budget
                else f"--max-tries {settings.max_tries}"
            )
            yield Hint(f"the search ended at {limit}. Raise it to redo only those.")

    @property
    def _is_closed(self) -> bool:
        return self.settings.scores_choices or self.manifest.labels is not None

    def _method(self) -> str:
        return f"flips by up to {counted(self.settings.max_edits, 'edit')}"

    def _responses(self) -> str:
        if self.settings.scores_choices:
            return "given choices"
        return super()._responses() if self._is_closed else f"greedy, {super()._responses()}"

    def tiles(self) -> list[Tile]:
        tiles = [self.tile("flipped", "answers flip with a small edit")]
        if self.settings.target is not None:
            tiles.append(Tile(f"{self.listing.marked('broken'):,}", "from right to wrong"))
        return tiles

    def marks(self) -> Iterator[Mark]:
        def is_reworded(result: FlipResult) -> bool:
            return may_be_reworded(result, self.manifest)

        def is_broken(result: FlipResult) -> bool:
            return bool(result.correct) and result.flip_correct is False and not is_reworded(result)

        yield Mark("flipped", "An edit changes the answer.", "doubt", lambda result: result.flip_edits)
        if self.settings.target is not None:
            yield Mark(
                "broken", "The answer is right as written, and wrong after the edit.", "bad", is_broken
            )
        if self.settings.rule == "normalized" and not self.settings.scores_choices:
            yield Mark(
                "reworded", "One of the two answers holds all the words of the other.", "", is_reworded
            )
        yield from super().marks()

    def is_cut_off(self, result: FlipResult) -> bool:
        return super().is_cut_off(result) or bool(result.flip_cut_off)

    def columns(self, results: Sequence[FlipResult], prompts: Sequence[Prompt]) -> Iterator[Column]:
        manifest, shares = self.manifest, [each.flip_share for each in results]
        yield from self.target_column(prompts)
        yield column(
            "Answer",
            [None if each.error else _cell(own_answer(each, manifest)) for each in results],
            main=True,
        )
        flips = [_cell(flipped_answer(each, manifest)) if each.flip_edits else None for each in results]
        yield column("Flips to", flips, main=True)
        yield column("Flipped by", map(_flipped_by, results), main=True)
        yield column("Edit", map(_edits, results), [], main=True)
        yield column("Share that flip", [None if each is None else percent(each) for each in shares], shares)
        yield self.gap_column(results, main=False)

    def card(self, result: FlipResult, prompt: Prompt) -> Iterator[Part]:
        if result.flip_edits:
            flipped: list[Span] = []
            for text, is_edited in pieces(result):
                flipped += [(text, "edit")] if is_edited else self.listing.framed(text)
            yield Part("The flip", [span for span in flipped if span != ""], "copy")
            yield _part("It gives", flipped_answer(result, self.manifest))
        yield from self.asked(result, prompt)
        yield _part("Answer as written", own_answer(result, self.manifest))
        yield from texts({"Edits": "\n".join(edit_lines(result)), "Tried": tries(result)})
        if any(word["effect"] is not None for word in result.words or ()):
            keys = [span for name, look in _CLASSES.items() for span in (" ", (name, look))]
            yield Part("Words", _words(result), note=["An edit there takes this much of the gap:", *keys])


def _cell(answer: Answer) -> str:
    """A rule's yes or no says less than the reply."""
    return answer.said if answer.reply is None or answer.said.startswith('"') else answer.reply


def _part(label: str, answer: Answer) -> Part:
    verdict = answer.said + answer.remarks
    return (
        Part(label, [verdict])
        if answer.reply is None
        else reply(label, answer.reply, note=f"Answer: {verdict}.")
    )


def _words(result: FlipResult) -> list[Span]:
    spans: list[Span] = [""]
    for word in (result.words or [])[-MOST_WORDS:]:
        text, level = visible(word["text"], 60), level_of(word, result)
        if level:
            spans += (text, _CLASSES[level], f"{word['effect']:.2f} nats"), " "
        else:
            spans[-1] = f"{spans[-1]}{text} "
    return spans


def _edits(result: FlipResult) -> str | None:
    return ", ".join(f'"{edit["before"]}" → "{edit["after"]}"' for edit in result.flip_edits or ()) or None


def _flipped_by(result: FlipResult) -> str | None:
    return " + ".join(edit["kind"] for edit in result.flip_edits or ()) or None
