"""A run of `kdps flip` in the page."""

from collections.abc import Sequence

from kdps.escaping import quoted, visible
from kdps.questions.flip.result import FlipResult
from kdps.questions.flip.summary import (
    LEVELS,
    edit_lines,
    flipped_answer,
    level_of,
    own_answer,
    pieces,
    tries,
)
from kdps.report.frames import Frame
from kdps.report.numbers import as_written
from kdps.report.page.panels import SHOWN, Page
from kdps.report.page.values import Column, Panel, column, json_numbers
from kdps.runner.run import Run

MOST_WORDS = 400


class FlipPage(Page[FlipResult]):
    subject = "What flips each answer"
    sorted_by = "Flipped by"

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.leader = "best response" if run.settings.scores_choices else "chosen token"

    def columns(self, results: Sequence[FlipResult]) -> list[Column]:
        answers = [each.best_key and as_written(each.best_key, each.best) for each in results]
        others = [each.flip_key and as_written(each.flip_key, each.flip_best) for each in results]
        sizes = [len(each.flip_edits) if each.flip_edits else None for each in results]
        return [
            column("Answer", answers, main=True),
            column("Flips to", others, main=True),
            column("Flipped by", list(map(_flipped_by, results)), main=True)
            | {"numbers": json_numbers(sizes)},
            column("Share that flip", [each.flip_share and round(each.flip_share, 3) for each in results]),
        ]

    def cards(self, results: Sequence[FlipResult]) -> Panel:
        return {"flips": [None if result.error else _card(result, self.frame) for result in results]}

    def tiles(self, results: Sequence[FlipResult]) -> dict[str, str]:
        return self.counts(results, "with a flip", sum(bool(result.flip_edits) for result in results))

    def interest(self, result: FlipResult) -> tuple[float, ...]:
        """A flip from one wrong answer to another says little."""
        return (
            result.flip_prompt is not None,
            not result.flip_cut_off,
            bool(result.correct and not result.flip_correct),
        )

    def telling(self, result: FlipResult, prompt: str) -> str:
        if result.flip_prompt is None:
            return super().telling(result, prompt)
        return (
            f"A small edit changes the answer: {prompt} gets {own_answer(result)}, "
            f"but {quoted(self.frame.inside(result.flip_prompt), SHOWN)} gets {flipped_answer(result)}."
        )


def _card(result: FlipResult, frame: Frame) -> dict[str, object]:
    """A prompt's flip with its edits marked, and its words, each with its level from 1 or else 0."""
    levels, parts = ["", *LEVELS], list(pieces(result))
    parts[0] = parts[0][0].removeprefix(frame.start), False
    return {
        "answer": own_answer(result),
        "pieces": [(visible(text, keep_lines=True), edited) for text, edited in parts],
        "gives": flipped_answer(result) if result.flip_edits else None,
        "edits": "\n".join(edit_lines(result)),
        "tried": tries(result),
        "levels": list(LEVELS),
        "words": [
            (visible(word["text"], 60), word["effect"], levels.index(level_of(word, result)))
            for word in (result.words or [])[-MOST_WORDS:]
        ],
    }


def _flipped_by(result: FlipResult) -> str:
    kinds = " + ".join(edit["kind"] for edit in result.flip_edits or ())
    return kinds or ("failed" if result.error else "none found")
