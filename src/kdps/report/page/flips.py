"""A run of `kdps flip` in the page."""

from collections.abc import Sequence

from kdps.escaping import visible
from kdps.questions.flip_result import FlipResult
from kdps.questions.flip_text import LEVELS, edit_lines, flipped_answer, level_of, own_answer, pieces, tries
from kdps.questions.odds_text import as_written
from kdps.report.frames import Frame
from kdps.report.page.values import Column, column, json_numbers
from kdps.store.records import Result

MOST_WORDS = 400


def flip_card(result: Result, frame: Frame) -> dict[str, object] | None:
    """A prompt's flip with its edits marked, and its words, each with its level from 1 or else 0."""
    if not isinstance(result, FlipResult) or result.error:
        return None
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


def flip_columns(results: Sequence[Result]) -> list[Column]:
    found = [
        result if isinstance(result, FlipResult) else FlipResult(index=0, status="error")
        for result in results
    ]
    sizes = [len(each.flip_edits) if each.flip_edits else None for each in found]
    return [
        column(
            "Answer", [each.best_key and as_written(each.best_key, each.best) for each in found], main=True
        ),
        column(
            "Flips to",
            [each.flip_key and as_written(each.flip_key, each.flip_best) for each in found],
            main=True,
        ),
        column("Flipped by", list(map(_flipped_by, found)), main=True) | {"numbers": json_numbers(sizes)},
        column("Share that flip", [each.flip_share and round(each.flip_share, 3) for each in found]),
    ]


def _flipped_by(result: FlipResult) -> str:
    kinds = " + ".join(edit["kind"] for edit in result.flip_edits or ())
    return kinds or ("failed" if result.error else "none found")
