"""A run of `kdps flip` in the page."""

from collections.abc import Sequence

from kdps.escaping import visible
from kdps.questions.flip_result import FlipResult
from kdps.questions.flip_text import LEVELS, edit_lines, flipped_answer, level_of, own_answer, pieces, tries
from kdps.store.records import Result

LONGEST_PIECE = 1000
MOST_WORDS = 400


def flip_card(result: Result) -> dict[str, object] | None:
    """A prompt's flip with its edits marked, and its words, each with its level from 1 or else 0."""
    if not isinstance(result, FlipResult) or result.error:
        return None
    levels = ["", *LEVELS]
    return {
        "answer": own_answer(result),
        "pieces": [
            (visible(text, LONGEST_PIECE, keep_lines=True), edited) for text, edited in pieces(result)
        ],
        "gives": flipped_answer(result) if result.flip_edits else None,
        "edits": "\n".join(edit_lines(result)),
        "tried": tries(result),
        "levels": list(LEVELS),
        "words": [
            (visible(word["text"], 60), word["effect"], levels.index(level_of(word, result)))
            for word in (result.words or [])[-MOST_WORDS:]
        ],
    }


def flip_columns(results: Sequence[Result]) -> dict[str, Sequence[object]]:
    found = [
        result if isinstance(result, FlipResult) else FlipResult(index=0, status="error")
        for result in results
    ]
    return {
        "Flipped by": list(map(_flipped_by, found)),
        "Answer": [each.best_key for each in found],
        "Flips to": [each.flip_key for each in found],
        "Share that flip": [each.flip_share and round(each.flip_share, 3) for each in found],
        "Tried": [each.tried for each in found],
    }


def _flipped_by(result: FlipResult) -> str:
    kinds = " + ".join(edit["kind"] for edit in result.flip_edits or ())
    return kinds or ("failed" if result.error else "none found")
