"""The report of `kdps diff`: one file without scripts, in which the template escapes all users' text."""

import base64
from collections import defaultdict
from collections.abc import Sequence
from importlib import resources

from jinja2 import Environment, StrictUndefined

from kdps.escaping import counted, visible
from kdps.questions.diff.cases import Case
from kdps.questions.diff.gate import fallen
from kdps.questions.diff.leaks import leak_lines
from kdps.questions.diff.outcome import Difference
from kdps.questions.diff.report import wording, words
from kdps.report.numbers import ratio

MOST_CASES = 200  # Of one verdict for one rival. prompts.csv has them all.
SECTIONS = {
    "worse": "Worse: a sampled reply is now less often right",
    "broken": "Broken: right before and now not, or it now leaks",
    "fallen": "The same greedy reply, but a sampled one seems less often right",
    "fixed": "Fixed: right now and not before, or it no longer leaks",
    "changed": "Another answer",
    "failed": "Failed",
    "differs": "The same answer in other words",
    "moved": "The same greedy response, with other odds",
}


def page(found: Difference, picture: bytes | None) -> str:
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["shown"] = lambda text: visible(text, keep_lines=True)
    template = environment.from_string((resources.files(__package__) / "page.html").read_text("utf-8"))
    return template.render(
        style="".join(
            (resources.files(package) / "page.css").read_text("utf-8")
            for package in ("kdps.report.page", __package__)
        ),
        summary=found.summary,
        names=wording.short_names(found.summary),
        sections=[
            _sections(found.cases[each["model"]], each["read_first"]) for each in found.summary["comparisons"]
        ],
        picture=picture and base64.b64encode(picture).decode(),
        most=MOST_CASES,
        wording=wording,
        words=words,
        leak_lines=leak_lines,
        counted=counted,
        ratio=ratio,
    )


def _sections(cases: Sequence[Case], read_first: Sequence[int]) -> list[tuple[str, str, list[Case]]]:
    """The kinds of change that occur, each with its title and its prompts."""
    by_kind: dict[str, list[Case]] = defaultdict(list)
    falls = fallen(cases)
    by_kind["worse"] = [case for case in falls if case.is_worse]
    by_kind["fallen"] = [
        case
        for case in falls
        if case.result.index in read_first
        and case.result.verdict == "same"
        and not (case.is_worse or case.has_moved)
    ]
    for case in sorted((case for case in cases if not case.is_worse), key=lambda case: case.urgency):
        is_moved = case.result.verdict == "same" and case.has_moved
        by_kind["moved" if is_moved else case.result.verdict].append(case)
    return [(kind, title, by_kind[kind]) for kind, title in SECTIONS.items() if by_kind[kind]]
