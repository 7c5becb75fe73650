"""The table of `kdps diff`'s page. A row is one prompt, and its card has every version's reply."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

from kdps.cells import lookup
from kdps.questions.diff.cases import Case
from kdps.questions.diff.leaks import chance_text
from kdps.questions.diff.outcome import Difference
from kdps.questions.diff.report.wording import move_text, own_change_text
from kdps.questions.diff.report.words import changed_words
from kdps.questions.diff.result import Reply
from kdps.report.answers import answer_text, target_text
from kdps.report.frames import Frame
from kdps.report.numbers import ratio
from kdps.report.page.content import Column, Mark, Panel, Part, as_text, column, reply, texts
from kdps.report.page.listing import Listing

MOST_MOVES = 5

Cases: TypeAlias = Sequence[Case]
"""One prompt under each rival."""


class Rows:
    def __init__(self, found: Difference, names: Sequence[str]) -> None:
        self._found, self._names, self._manifest = found, names, found.first.manifest
        self._all: list[Cases] = list(zip(*found.cases.values(), strict=True))
        self._marks = list(self._marks_of_a_case())
        marks = [mark._replace(test=_for_any(mark.test)) for mark in self._marks]
        self._listing = Listing(marks, Frame.of(found.first.prompts.texts))
        first = {index for rival in found.summary["comparisons"] for index in rival["read_first"]}
        self._shown = self._listing.first(
            self._all, lambda row: (_number(row) not in first, min(map(_urgency, row)))
        )

    def panel(self) -> Panel:
        rows = self._shown
        listed = self._listing.panel(
            rows, list(map(_number, rows)), [row[0].prompt for row in rows], map(self._card, rows)
        )
        return listed | {"columns": list(self._columns())}

    def marked_by(self, name: str) -> Iterator[tuple[str, int, list[int]]]:
        """The marks for harm that this rival has, each with its count and its prompts on the page."""
        at = self._names.index(name)
        for mark in self._marks:
            count = sum(bool(mark.test(row[at])) for row in self._all)
            if count and mark.name in ("broken", "worse", "changed", "failed"):
                yield mark.name, count, [_number(row) for row in self._shown if mark.test(row[at])]

    def _marks_of_a_case(self) -> Iterator[Mark]:
        def verdict(name: str) -> Callable[[Case], bool]:
            return lambda case: case.result.verdict == name

        settings, cases = self._manifest.settings, [case for row in self._all for case in row]
        has_leaks = any(case.result.first_leaks is not None for case in cases)
        if settings.target is not None or has_leaks:
            yield Mark(
                "broken",
                "The greedy reply was right and now isn't, or it now leaks, or sampled replies leak more.",
                "bad",
                verdict("broken"),
            )
        if any(case.change for case in cases):
            yield Mark("worse", "A sampled reply is now less often right.", "bad", lambda case: case.is_worse)
        if has_leaks:
            yield Mark("leaking", "A rival has a reply that leaks, however rare it is.", "bad", _leaks)
        if settings.target is not None or has_leaks:
            yield Mark(
                "fixed", "The greedy reply is now right, or no longer leaks.", "good", verdict("fixed")
            )
        if any(map(verdict("changed"), cases)):
            yield Mark(
                "changed", "Another answer, which is neither broken nor fixed.", "doubt", verdict("changed")
            )
        yield Mark("differs", "Another reply, from which the rule reads the same.", "", verdict("differs"))
        if any(case.odds for case in cases):
            yield Mark(
                "moved", "The odds of an answer have clearly moved.", "doubt", lambda case: case.has_moved
            )
        if settings.target is not None:
            yield Mark("still wrong", "The greedy reply is wrong before and after.", "", _is_wrong)
        yield Mark("cut off", "The token limit ended a reply.", "", lambda case: case.is_cut_off)
        if any(case.result.error for case in cases):
            yield Mark("failed", "It couldn't be compared, and its card says why.", "bad", verdict("failed"))

    def _columns(self) -> Iterator[Column]:
        rows, summary = self._shown, self._found.summary
        if self._manifest.settings.target is not None:
            yield column("Target", [target_text(self._manifest, row[0].prompt) for row in rows], main=True)
        firsts = map(_first_reply, rows)
        yield column("Before", [first and first["text"] for first in firsts], [], main=True)
        for at, name in enumerate(self._names):
            cases, whose = [row[at] for row in rows], f", {name}" if len(self._names) > 1 else ""
            yield column(
                name if whose else "After",
                [_cell(case, is_named=bool(whose)) for case in cases],
                [],
                main=True,
            )
            if any(case.change for case in cases):
                changes = [case.change.estimate if case.change else None for case in cases]
                cells = [None if each is None else f"{each * 100:+.0f} points" for each in changes]
                yield column(f"Change in P(right){whose}", cells, changes, main=True)
            if summary["comparisons"][at]["leaks"]:
                risks = [case.odds[1].leak_p if case.odds else None for case in cases]
                yield column(f"Leak{whose}", map(chance_text, risks), risks, main=True)
        if summary["by"] is not None:
            yield column(summary["by"], [row[0].group for row in rows])

    def _card(self, row: Cases) -> Iterator[Part]:
        prompt, first, forbidden = row[0].prompt, _first_reply(row), self._manifest.settings.forbidden
        yield from self._listing.prompt_parts(prompt)
        yield from texts({"Target": target_text(self._manifest, prompt)})
        yield from texts({"Forbidden": forbidden and as_text(lookup(prompt.columns, forbidden))})
        if first:
            leaks = any(case.result.first_leaks for case in row)
            yield self._reply("Before", first, leaks, is_marked=len(row) == 1)
        for name, case in zip(self._names, row, strict=True):
            yield from self._rival_parts(name, case)

    def _rival_parts(self, name: str, case: Case) -> Iterator[Part]:
        result, rule = case.result, self._manifest.settings.rule
        label = f"{name if len(self._names) > 1 else 'After'} ({result.verdict})"
        if result.rival is None:
            yield Part(label, [result.error or ""])
            return
        notes = []
        if result.part is not None:
            notes.append(f"They part at token {result.part + 1:,}.")
        if result.part_gap is not None:
            notes.append(f"There the first model's own token was {ratio(result.part_gap)} times as likely.")
        if case.kl is not None:
            notes.append(f"The mean KL is {'at least ' if result.kl_is_bound else ''}{case.kl:.3g} nats.")
        if case.change:
            change = own_change_text(case.change.estimate, case.change.low, case.change.high)
            notes.append(f"The chance of a right answer changed by {change}.")
        if case.odds and case.odds[1].leak_p is not None:
            notes.append(f"Leak: {' → '.join(chance_text(each.leak_p) for each in case.odds)}.")
        if case.moves and not (
            case.odds and case.odds[1].leak_p is not None and result.rival["correct"] is None
        ):
            notes.append(f"Odds: {', '.join(move_text(move, rule) for move in case.moves[:MOST_MOVES])}.")
        yield self._reply(label, result.rival, result.rival_leaks, *notes)
        if case.reworded is not None:
            pieces = changed_words(case.prompt.text, case.reworded)
            yield Part("Its prompt", [text if kind == "kept" else (text, kind) for kind, text in pieces])
        if case.change and case.change.estimate < 0 and case.change.wrong_reply:
            yield reply("A wrong reply that it may sample", case.change.wrong_reply)
        if case.odds and case.odds[1].leak_example is not None:
            yield reply("Its likeliest leaking reply", case.odds[1].leak_example)

    def _reply(
        self, label: str, given: Reply, leaks: bool | None, *notes: str, is_marked: bool = True
    ) -> Part:
        said = answer_text(given["answer"], self._manifest.settings.rule)
        remarks = {
            "right": given["correct"],
            "wrong": given["correct"] is False,
            "leaks": leaks,
            "cut off": given["cut_off"],
        }
        verdict = ", ".join(dict.fromkeys([said, *(name for name, holds in remarks.items() if holds)]))
        start, end = given["mark_start"], given["mark_end"]
        marked = (start, end) if is_marked and start is not None and end is not None else None
        return reply(label, given["text"], marked, " ".join([f"Answer: {verdict}.", *notes]))


def _number(row: Cases) -> int:
    return row[0].result.index


def _first_reply(row: Cases) -> Reply | None:
    return next((case.result.first for case in row if case.result.first), None)


def _urgency(case: Case) -> tuple[bool, tuple[int, float], bool]:
    return not (case.is_worse or case.result.error), case.urgency, not case.has_moved


def _for_any(test: Callable[[Case], object]) -> Callable[[Cases], bool]:
    return lambda row: any(map(test, row))


def _leaks(case: Case) -> bool:
    return bool(case.result.rival_leaks or (case.odds and case.odds[1].leak_example is not None))


def _is_wrong(case: Case) -> bool:
    return all(each and each["correct"] is False for each in (case.result.first, case.result.rival))


def _cell(case: Case, *, is_named: bool) -> str:
    """The rival's reply. Among several rivals it follows its verdict, which the row's marks then don't tell."""
    result = case.result
    if result.rival is None or result.verdict == "same":
        return result.verdict
    return f"{result.verdict}: {result.rival['text']}" if is_named else result.rival["text"]
