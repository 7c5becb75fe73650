"""A run of `kdps flip` in the page."""

from collections.abc import Iterator, Sequence

from kdps.escaping import visible
from kdps.questions.flip.result import FlipResult
from kdps.questions.flip.summary import (
    LEVELS,
    Answer,
    edit_lines,
    flipped_answer,
    level_of,
    may_be_reworded,
    own_answer,
    pieces,
    tries,
)
from kdps.report.numbers import percent
from kdps.report.page.content import Column, Mark, Part, Span, Tile, column, reply, texts
from kdps.report.page.panels import Page
from kdps.runner.run import Run
from kdps.store.records import Prompt

MOST_WORDS = 400
_CLASSES = {name: f"level-{at}" for at, name in enumerate(LEVELS, 1)}


class FlipPage(Page[FlipResult]):
    subject = "What flips each answer"

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.leader = "best response" if run.settings.scores_choices else "chosen token"

    def tiles(self) -> list[Tile]:
        tiles = [self.tile("flipped", "answers flip with a small edit")]
        if self.run.settings.target is not None:
            tiles.append(Tile(f"{self.listing.marked('broken'):,}", "from right to wrong"))
        return tiles

    def marks(self) -> Iterator[Mark]:
        def is_reworded(result: FlipResult) -> bool:
            return may_be_reworded(result, self.run.manifest)

        def is_broken(result: FlipResult) -> bool:
            return bool(result.correct) and result.flip_correct is False and not is_reworded(result)

        yield Mark("flipped", "An edit changes the answer.", "doubt", lambda result: result.flip_edits)
        if self.run.settings.target is not None:
            yield Mark(
                "broken", "The answer is right as written, and wrong after the edit.", "bad", is_broken
            )
        if self.run.settings.rule == "normalized" and not self.run.settings.scores_choices:
            yield Mark(
                "reworded", "One of the two answers holds all the words of the other.", "", is_reworded
            )
        yield from super().marks()

    def is_cut_off(self, result: FlipResult) -> bool:
        return super().is_cut_off(result) or bool(result.flip_cut_off)

    def columns(self, results: Sequence[FlipResult], prompts: Sequence[Prompt]) -> Iterator[Column]:
        manifest, shares = self.run.manifest, [each.flip_share for each in results]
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
            yield _part("It gives", flipped_answer(result, self.run.manifest))
        yield from self.asked(result, prompt)
        yield _part("Answer as written", own_answer(result, self.run.manifest))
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
