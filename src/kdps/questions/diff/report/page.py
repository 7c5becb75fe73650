"""The page of `kdps diff`: each rival's verdict, and under them a row for each prompt."""

from collections.abc import Iterator

from kdps.escaping import counted, quoted, visible
from kdps.questions.diff.change.wording import points
from kdps.questions.diff.figures import DiffSummary, RivalFigures
from kdps.questions.diff.leaks import leak_findings
from kdps.questions.diff.outcome import Difference
from kdps.questions.diff.report import wording
from kdps.questions.diff.report.picture import KL, MEASURES
from kdps.questions.diff.report.rows import Rows
from kdps.questions.diff.report.words import pieces_of
from kdps.report.numbers import percent
from kdps.report.page.content import Bar, Line, Panel, Part, Tile, Tone
from kdps.report.page.panels import about

_TONES: dict[bool | None, Tone] = {None: "", True: "good", False: "bad"}
_ABOUT_KL = (
    "KL says how far a rival's next-token probabilities have moved from the first model's: 0 is not at all."
)


def diff_panel(found: Difference) -> Panel:
    summary, names = found.summary, wording.short_names(found.summary)
    rivals, rows = dict(zip(names, summary["comparisons"], strict=True)), Rows(found, names)
    replies = "greedy and sampled replies" if wording.about_sampling(summary) else "greedy replies"
    lines = [line for name, rival in rivals.items() for line in _lines(summary, name, rival, rows)]
    return (
        about(found.first.view)
        | rows.panel()
        | {
            "subject": "What a change did to the answers",
            "heading": summary["model"],
            "method": f"{wording.described(summary['noise'])}, {replies}",
            "tiles": list(_tiles(summary, rivals)),
            "lines": [
                *lines,
                Line([summary["rule"] or f"Answers are read by {summary['answer']}."], look="quiet"),
            ],
            "charts": list(_charts(rivals)) if len(rivals) > 1 else [],
            "grids": list(_grids(summary, names)),
        }
    )


def _tiles(summary: DiffSummary, rivals: dict[str, RivalFigures]) -> Iterator[Tile]:
    passed, (first, *others) = summary["passed"], rivals.values()
    if passed is not None:
        passing = sum(bool(rival["passed"]) for rival in rivals.values())
        label = f"{passing} of {len(rivals)} rivals pass" if others else next(iter(rivals))
        yield Tile("The gate passes" if passed else "The gate fails", visible(label, 80), _TONES[passed])
    for name, rival in rivals.items():
        whose, odds = f", {visible(name, 60)}" if others else "", rival["odds"]
        if odds and odds["change"] is not None:
            interval = f"{points(odds['change_low'] or 0)} to {points(odds['change_high'] or 0)}"
            yield Tile(f"{points(odds['change'])} points", f"of accuracy ({interval}){whose}")
        elif rival["broken"] is not None:
            yield Tile(f"{rival['broken']:,} of {rival['prompts']:,}", f"answers broke{whose}")
        else:
            yield Tile(f"{rival['changed']:,} of {rival['prompts']:,}", f"answers changed{whose}")
    if first["right_before"] is not None and not others:
        yield Tile(f"{first['right_before']:,} → {first['right_after']:,}", "greedy replies are right")


def _lines(summary: DiffSummary, name: str, rival: RivalFigures, rows: Rows) -> Iterator[Line]:
    yield Line([name, (f"  {wording.described(rival)}. {rival['sampler'] or ''}", "quiet")], look="heading")
    for change in rival["changes"]:
        yield Line(
            [
                f"{change['option']}: ",
                *((text, kind) if kind != "kept" else text for kind, text in pieces_of(change)),
            ]
        )
    reading = rival["read_first"]
    if rival["passed"] is not None:
        reading = wording.to_read_first(summary, rival)
        verdict = f"It {wording.verdict_text(summary, rival)}"
    elif wording.accuracy_text(rival):
        verdict = f"Its {wording.accuracy_text(rival)}."
    else:
        verdict = f"It changes {rival['changed']:,} of {counted(rival['prompts'], 'answer')}."
    yield Line([verdict + " Read first:" * bool(reading)], reading, _TONES[rival["passed"]])
    if len(summary["comparisons"]) > 1:  # With one, the table's filters say the same.
        for mark, count, prompts in rows.marked_by(name):
            yield Line([f"{count:,} {mark}"], prompts, "indented")
    for index, text in leak_findings(rival["leaks"]):
        yield Line([text]) if index is None else Line([text], [index], "indented")
    yield from (Line([warning], look="doubt") for warning in rival["warnings"])


def _charts(rivals: dict[str, RivalFigures]) -> Iterator[Part]:
    """The measures of the picture beside the page, as bars."""
    for title, measure in MEASURES.items():
        known = {name: point for name, rival in rivals.items() if (point := measure(rival))}
        top = max((point.high for point in known.values()), default=0) or 1.0
        bars = []
        for name, point in known.items():
            kl, value = rivals[name]["kl"], percent(point.value)
            if title == KL:
                value = f"{'≥ ' if kl and kl['lower_bound'] else ''}{point.value:.3g}"
            bars.append(Bar(name, value, "", [round(end / top, 4) for end in point]))
        if bars:
            yield Part(title, bars=bars)


def _grids(summary: DiffSummary, names: list[str]) -> Iterator[tuple[str, list[list[str]], str]]:
    """Each table of figures with its title and a note."""
    note = " ".join(
        filter(
            None, [wording.NOISE, _ABOUT_KL * bool(summary["noise"]["kl"]), wording.about_sampling(summary)]
        )
    )
    for group, rows in wording.grids(summary):
        title = "All figures" if group is None else f"Where {summary['by']} is {quoted(group, 60)}"
        yield title, [["", *names, "Noise floor"], *rows], note if group is None else ""
