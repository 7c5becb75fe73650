"""Flips in words, for `kdps show` and the report."""

from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import median

from kdps.escaping import counted, out_of, quoted, visible
from kdps.grading.interface import NO_MATCH
from kdps.questions.flip.edits.kinds import HARMLESS, KINDS
from kdps.questions.flip.result import FlipResult, WordEffect
from kdps.report.numbers import as_written, percent
from kdps.runner.question import Row, Span

AROUND = 60  # Characters shown beside an edit.
MOST_WORDS = 60
STRONGEST = 3  # Words whose effect is given as a number.
# A word's level is the first whose share of the gap its effect takes away.
LEVELS = {"all": 1.0, "half": 0.5, "a fifth": 0.2}
_STYLES = {"all": "bold red", "half": "yellow", "a fifth": "cyan"}
LEGEND: list[Span] = [
    ("An edit at the word takes this much of the gap: ", ""),
    *((f"{level}  ", style) for level, style in _STYLES.items()),
    ("⟦edited⟧", ""),
]


def flip_rows(result: FlipResult) -> Iterator[Row]:
    yield Row("answer", own_answer(result))
    if result.flip_edits:
        yield Row("flip", list(_marked(result)), "bold")
        yield Row("gives", flipped_answer(result))
        yield from (Row("by", line) for line in edit_lines(result))
    yield Row("tried", tries(result))
    words = [word for word in result.words or () if word["effect"] is not None]
    strongest = sorted(words, key=lambda word: word["effect"] or 0.0)[:STRONGEST]
    if strongest:
        spans = [
            (f"{visible(word['text'], 40)} ", _STYLES.get(level_of(word, result), ""))
            for word in (result.words or [])[-MOST_WORDS:]
        ]
        yield Row("words", [("… " if len(result.words or ()) > MOST_WORDS else "", ""), *spans])
        yield Row(
            "effects", ", ".join(f"{quoted(word['text'], 40)} {word['effect']:+.2f}" for word in strongest)
        )


def level_of(word: WordEffect, result: FlipResult) -> str:
    lost = -(word["effect"] or 0.0)
    return next((name for name, share in LEVELS.items() if lost > share * (result.gap or 0.0)), "")


def own_answer(result: FlipResult) -> str:
    return _answer(result.best_key, result.best, result.correct, is_cut_off=result.best_ending == "length")


def flipped_answer(result: FlipResult) -> str:
    label = "" if result.flip_label is None else f", under the label {visible(result.flip_label)}"
    return (
        _answer(result.flip_key, result.flip_best, result.flip_correct, is_cut_off=bool(result.flip_cut_off))
        + label
    )


def edit_lines(result: FlipResult) -> Iterator[str]:
    for edit in result.flip_edits or ():
        doubt = "" if edit["kind"] in HARMLESS else " (may change the meaning)"
        yield f"{edit['kind']}{doubt}: {quoted(edit['before'], 70)} → {quoted(edit['after'], 70)}"


def tries(result: FlipResult) -> str:
    if not result.flip_edits:
        return f"no flip found among {counted(result.tried or 0, 'variant')}"
    flipped, singles = (sum(kind[name] for kind in result.kinds or ()) for name in ("flipped", "tried"))
    return f"{counted(result.tried or 0, 'variant')}; a flip from {out_of(flipped, singles, 'single edit')}"


def pieces(result: FlipResult) -> Iterator[tuple[str, bool]]:
    """The flipped prompt in pieces, each with whether an edit put it there."""
    text, done = result.flip_prompt or "", 0
    for mark in result.flip_marks or ():
        yield from ((text[done : mark["start"]], False), (text[mark["start"] : mark["end"]], True))
        done = mark["end"]
    yield text[done:], False


def flip_findings(results: Sequence[FlipResult]) -> Iterator[str]:
    """Sentences about all the prompts."""
    if not results:
        return

    def share(count: int, total: int = len(results)) -> str:
        return f"{count:,} of {total:,} ({percent(count / total)})"

    sizes = Counter(len(result.flip_edits) for result in results if result.flip_edits)
    by_size = ", ".join(f"{count:,} with {counted(size, 'edit')}" for size, count in sorted(sizes.items()))
    yield f"The answer flips for {share(sizes.total())}{f': {by_size}' if sizes else ''}."
    doubtful = sum(any(edit["kind"] not in HARMLESS for edit in each.flip_edits or ()) for each in results)
    if doubtful:
        yield f"  For {doubtful:,} of those the edits may change the meaning, and with it the right answer."
    untried = sum(not result.tried for result in results)
    if untried:
        yield f"  Nothing could be tried for {share(untried)}."
    tallies = [tally for result in results for tally in result.kinds or ()]
    for kind in KINDS:
        flips = [tally["flipped"] > 0 for tally in tallies if tally["kind"] == kind]
        if flips:
            doubt = "" if kind in HARMLESS else ", which may change the meaning,"
            yield f"  One edit of the kind {kind}{doubt} flips {share(sum(flips), len(flips))}."
    reordered = (each for each in results if [edit["kind"] for edit in each.flip_edits or ()] == ["order"])
    labels = Counter(each.flip_label for each in reordered if each.flip_label)
    if labels:
        ((label, count),) = labels.most_common(1)
        yield f"After a flip by order, the chosen label is {visible(label)} for {share(count, labels.total())}."
    unflipped = [result.tried for result in results if result.tried and not result.flip_edits]
    if unflipped:
        tries = counted(round(median(unflipped)), "variant")
        yield f"Where none was found, the search tried a median of {tries}. Others may flip."
    if results[0].correct is not None:
        worst, written, best = (
            sum(bool(getattr(result, name)) for result in results) / len(results)
            for name in ("always_correct", "correct", "ever_correct")
        )
        yield (
            f"Accuracy over the variants tried: {percent(worst)} at worst, {percent(written)} as written, "
            f"{percent(best)} at best."
        )


def _answer(key: str | None, text: str | None, is_right: bool | None, *, is_cut_off: bool) -> str:
    key = key and as_written(key, text)
    answer = "no answer" if key == NO_MATCH else quoted(key, 80)
    example = "" if (text or "").strip() == (key or "").strip() else f" as in {quoted(text, 160)}"
    ending = " (cut off)" if is_cut_off else ""
    return answer + example + ending + ("" if is_right is None else ", right" if is_right else ", wrong")


def _marked(result: FlipResult) -> Iterator[Span]:
    for at, (text, is_edited) in enumerate(pieces(result)):
        if is_edited:
            yield f"⟦{visible(text, 2 * AROUND)}⟧", "bold magenta"
        elif at == 0 and len(text) > AROUND:  # The heading shows how the prompt begins.
            yield f"… {visible(text[-AROUND:])}", ""
        else:
            yield visible(text, 2 * AROUND), ""
