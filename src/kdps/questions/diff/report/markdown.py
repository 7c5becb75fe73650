"""The findings of `kdps diff` for a pull request.

Others' text is only in code spans, where nothing is a link, and forbidden texts are masked.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import TypeVar, cast

from kdps.escaping import counted, visible
from kdps.grading.leaks import Leaks
from kdps.questions.diff.cases import DiffRow
from kdps.questions.diff.figures import DiffSummary, RivalFigures
from kdps.questions.diff.leaks import leak_lines
from kdps.questions.diff.report.wording import (
    NOISE,
    about_sampling,
    accuracy_text,
    change_in,
    described,
    grids,
    headline,
    replies_of,
    rows_to_read,
    ruling,
    short_names,
)
from kdps.questions.diff.report.words import changed_words, marked, pieces_of

T = TypeVar("T", bound=Mapping[str, object])

_TEXTS_OF_A_ROW = (
    "prompt",
    "rival_prompt",
    "first_answer",
    "rival_answer",
    "first_response",
    "rival_response",
    "wrong_reply",
    "error",
)


class Markdown:
    """Texts are masked before they are shortened or compared, which could leave part of a forbidden one."""

    def __init__(self, summary: DiffSummary, prompts: Sequence[DiffRow], forbidden: Sequence[str]) -> None:
        self._summary, self._prompts = summary, prompts
        self._masked = Leaks(forbidden).masked
        self._has_secrets = bool(forbidden)

    def __str__(self) -> str:
        return "\n".join(self._lines()) + "\n"

    def _lines(self) -> Iterator[str]:
        summary = self._summary
        names, noise = list(map(self._name, short_names(summary))), summary["noise"]
        outcome = {None: "", True: ": the gate passes", False: ": the gate fails"}[summary["passed"]]
        yield f"## kdps diff{outcome}\n"
        yield f"{counted(noise['prompts'], 'prompt')}, against {self._name(summary['model'])}: {described(noise)}."
        if summary["rule"]:
            yield summary["rule"]
        head = ["", *(name.replace("|", "\\|") for name in names), "Noise floor"]
        for grid in grids(summary):
            if grid.group is not None:
                yield f"\nWhere {_code(summary['by'] or '')} is {_code(self._masked(grid.group), 60)}:"
            yield ""
            for cells in head, ["---", *["---:"] * len(head[1:])], *grid.rows:
                yield f"| {' | '.join(cells)} |"
        yield f"\n{NOISE}"
        yield about_sampling(summary) or ""
        for name, rival in zip(names, summary["comparisons"], strict=True):
            yield f"\n### {name}\n\n{described(rival)}. {rival['sampler'] or ''}".rstrip()
            yield from self._about(rival)

    def _about(self, rival: RivalFigures) -> Iterator[str]:
        for changed in rival["changes"]:
            words = marked(pieces_of(self._with_masks(changed, "before", "after")))
            yield f"\nChanged {changed['option']}: {_code(words, 2000)}"
        if rival["passed"] is not None:
            yield f"\n**It {ruling(self._summary, rival)}**"
        elif accuracy_text(rival):
            yield f"\n**Its {accuracy_text(rival)}.**"
        for line in leak_lines(rival["leaks"]):
            yield f"\n{line.replace('#', 'Prompt ')}"
        for warning in rival["warnings"]:
            # A warning has an endpoint's words only in quotes, which may hold more quotes.
            yield "\n> " + re.sub(r'(?s)".*"', lambda quotes: _code(self._masked(quotes[0])), warning)
        yield ""
        for row in rows_to_read(rival, self._prompts):
            yield from self._about_prompt(self._with_masks(row, *_TEXTS_OF_A_ROW))

    def _about_prompt(self, row: DiffRow) -> Iterator[str]:
        row["moves"] = row["moves"] and [self._with_masks(move, "answer") for move in row["moves"]]
        change, prompt = _code(change_in(row, self._summary["answer"])), _code(row["prompt"], 160)
        yield f"- Prompt {row['index']}, {headline(row)}: {change} for {prompt}"
        if row["rival_prompt"] is not None:
            words = list(changed_words(row["prompt"], row["rival_prompt"]))
            yield f"  - Changed words: {_code(marked(words), 300)}"
        for label, text in replies_of(row).items():
            yield f"  - {label.capitalize()}: {_code(text)}"

    def _name(self, name: str) -> str:
        """A name that holds a long text has lost its middle, and so perhaps part of a forbidden text."""
        if self._has_secrets and " … " in name:
            name = name.partition("=")[0] + "=…"
        return _code(self._masked(name))

    def _with_masks(self, record: T, *keys: str) -> T:
        masked = {
            key: self._masked(text) for key, text in record.items() if key in keys and isinstance(text, str)
        }
        return cast(T, {**record, **masked})


def _code(text: str, limit: int | None = None) -> str:
    shown = visible(text, limit)
    fence = "`" * (1 + max(map(len, re.findall("`+", shown)), default=0))
    return f"{fence} {shown} {fence}" if len(fence) > 1 or not shown else f"`{shown}`"
