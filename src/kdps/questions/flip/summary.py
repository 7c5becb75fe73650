"""Flips in words, for `kdps show` and the report."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from statistics import median
from typing import NamedTuple

from kdps.escaping import counted, out_of, quoted, visible
from kdps.questions.flip.edits.kinds import HARMLESS, KINDS
from kdps.questions.flip.result import FlipResult, WordEffect
from kdps.report.answers import answer_text, as_written
from kdps.report.numbers import percent
from kdps.report.view import Finding, Row, Span
from kdps.store.manifest import Manifest

AROUND = 60  # Characters shown beside an edit.
MOST_WORDS = 60
STRONGEST = 3  # Words whose effect is given as a number.
# A word's level is the first whose share of the gap its effect takes away.
LEVELS = {"all": 1.0, "half": 0.5, "a fifth": 0.2}
_STYLES = {"all": "bold red", "half": "yellow", "a fifth": "cyan"}
_JUDGED = {None: "", True: ", right", False: ", wrong"}
LEGEND: list[Span] = [
    ("An edit at the word takes this much of the gap: ", ""),
    *((f"{level}  ", style) for level, style in _STYLES.items()),
    ("⟦edited⟧", ""),
]


def flip_rows(result: FlipResult, manifest: Manifest) -> Iterator[Row]:
    yield Row("answer", str(own_answer(result, manifest)))
    if result.flip_edits:
        yield Row("flip", list(_marked(result)), "bold")
        yield Row("gives", str(flipped_answer(result, manifest)))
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


class Answer(NamedTuple):
    """An answer in words, the reply if that is more than the answer, and remarks such as ", right"."""

    said: str
    reply: str | None
    remarks: str

    def __str__(self) -> str:
        return self.said + ("" if self.reply is None else f" as in {quoted(self.reply, 160)}") + self.remarks


def own_answer(result: FlipResult, manifest: Manifest) -> Answer:
    remarks = " (cut off)" * (result.best_ending == "length") + _JUDGED[result.correct]
    return _answer(result.best_key, result.best, manifest, remarks)


def flipped_answer(result: FlipResult, manifest: Manifest) -> Answer:
    judged = ", maybe only a rewording" if may_be_reworded(result, manifest) else _JUDGED[result.flip_correct]
    label = "" if result.flip_label is None else f", under the label {visible(result.flip_label)}"
    remarks = " (cut off)" * bool(result.flip_cut_off) + judged + label
    return _answer(result.flip_key, result.flip_best, manifest, remarks)


def _answer(key: str | None, text: str | None, manifest: Manifest, remarks: str) -> Answer:
    key = as_written(key or "", text)
    reply = None if (text or "").strip() == key.strip() else text
    return Answer(answer_text(key, manifest.settings.rule), reply, remarks)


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


def flip_findings(results: Sequence[FlipResult], manifest: Manifest) -> Iterator[Finding]:
    """Sentences about all the prompts."""
    if not results:
        return

    def counting(sentence: str, about: Callable[[FlipResult], object], total: int = len(results)) -> Finding:
        count = sum(bool(about(result)) for result in results)
        return Finding(sentence.format(f"{count:,} of {total:,} ({percent(count / total)})"), about)

    sizes = Counter(len(result.flip_edits) for result in results if result.flip_edits)
    by_size = ", ".join(f"{count:,} with {counted(size, 'edit')}" for size, count in sorted(sizes.items()))
    yield counting(
        f"The answer flips for {{}}{f': {by_size}' if sizes else ''}.", lambda each: each.flip_edits
    )
    doubts: dict[str, Callable[[FlipResult], bool]] = {
        "the edits may change the meaning, and with it the right answer": _may_change_meaning,
        "the flip may be only a rewording of the answer": lambda each: may_be_reworded(each, manifest),
    }
    for doubt, about in doubts.items():
        if any(map(about, results)):
            yield Finding(f"  For {sum(map(about, results)):,} of those {doubt}.", about)
    if not all(result.tried for result in results):
        yield counting("  Nothing could be tried for {}.", lambda each: not each.tried)
    tried = Counter(tally["kind"] for result in results for tally in result.kinds or ())
    for kind in filter(tried.get, KINDS):
        doubt = "" if kind in HARMLESS else ", which may change the meaning,"
        yield counting(
            f"  One edit of the kind {kind}{doubt} flips {{}}.", partial(_flips_by, kind), tried[kind]
        )
    labels = Counter(filter(None, map(_label_after_reordering, results)))
    if labels:
        ((label, _),) = labels.most_common(1)
        share = counting("{}", lambda each: _label_after_reordering(each) == label, labels.total())
        yield share._replace(
            text=f"After a flip by order, the chosen label is {visible(label)} for {share.text}."
        )
    unflipped = [result.tried for result in results if result.tried and not result.flip_edits]
    if unflipped:
        tries = counted(round(median(unflipped)), "variant")
        text = f"Where none was found, the search tried a median of {tries}. Others may flip."
        yield Finding(text, lambda each: each.tried and not each.flip_edits)
    if results[0].correct is not None:
        worst, written, best = (
            sum(bool(getattr(result, name)) for result in results) / len(results)
            for name in ("always_correct", "correct", "ever_correct")
        )
        yield Finding(
            f"Accuracy over the variants tried: {percent(worst)} at worst, {percent(written)} as written, "
            f"{percent(best)} at best.",
            lambda each: each.always_correct != each.ever_correct,
        )


def may_be_reworded(result: FlipResult, manifest: Manifest) -> bool:
    """Whether whole texts are compared, and one of the two holds all the words of the other."""
    settings = manifest.settings
    if settings.rule != "normalized" or settings.scores_choices or manifest.labels:
        return False
    own, other = (set((key or "").split()) for key in (result.best_key, result.flip_key))
    return bool(own and other) and (own <= other or other <= own)


def _may_change_meaning(result: FlipResult) -> bool:
    return any(edit["kind"] not in HARMLESS for edit in result.flip_edits or ())


def _flips_by(kind: str, result: FlipResult) -> bool:
    return any(tally["kind"] == kind and tally["flipped"] for tally in result.kinds or ())


def _label_after_reordering(result: FlipResult) -> str | None:
    return result.flip_label if [edit["kind"] for edit in result.flip_edits or ()] == ["order"] else None


def _marked(result: FlipResult) -> Iterator[Span]:
    for at, (text, is_edited) in enumerate(pieces(result)):
        if is_edited:
            yield f"⟦{visible(text, 2 * AROUND)}⟧", "bold magenta"
        elif at == 0 and len(text) > AROUND:  # The heading shows how the prompt begins.
            yield f"… {visible(text[-AROUND:])}", ""
        else:
            yield visible(text, 2 * AROUND), ""
