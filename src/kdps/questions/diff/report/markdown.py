"""The findings of `kdps diff` for a pull request. Users' text is only in code spans, where nothing is a link."""

import re
from collections.abc import Iterator, Sequence

from kdps.escaping import counted, visible
from kdps.questions.diff.cases import DiffRow
from kdps.questions.diff.figures import DiffSummary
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


def markdown(summary: DiffSummary, prompts: Sequence[DiffRow]) -> str:
    return "\n".join(_lines(summary, prompts)) + "\n"


def _lines(summary: DiffSummary, prompts: Sequence[DiffRow]) -> Iterator[str]:
    names, noise = short_names(summary), summary["noise"]
    outcome = {None: "", True: ": the gate passes", False: ": the gate fails"}[summary["passed"]]
    yield f"## kdps diff{outcome}\n"
    yield f"{counted(noise['prompts'], 'prompt')}, against {_code(summary['model'])}: {described(noise)}."
    if summary["rule"]:
        yield summary["rule"]
    head = ["", *(_code(name).replace("|", "\\|") for name in names), "Noise floor"]
    for grid in grids(summary):
        if grid.group is not None:
            yield f"\nWhere {_code(summary['by'] or '')} is {_code(grid.group, 60)}:"
        yield ""
        for cells in head, ["---", *["---:"] * len(head[1:])], *grid.rows:
            yield f"| {' | '.join(cells)} |"
    yield f"\n{NOISE}"
    yield about_sampling(summary) or ""
    for name, rival in zip(names, summary["comparisons"], strict=True):
        yield f"\n### {_code(name)}\n\n{described(rival)}. {rival['sampler'] or ''}".rstrip()
        for changed in rival["changes"]:
            yield f"\nChanged {changed['option']}: {_code(marked(pieces_of(changed)), 2000)}"
        if rival["passed"] is not None:
            yield f"\n**It {ruling(summary, rival)}**"
        elif accuracy_text(rival):
            yield f"\n**Its {accuracy_text(rival)}.**"
        for line in leak_lines(rival["leaks"]):
            yield f"\n{line.replace('#', 'Prompt ')}"
        for warning in rival["warnings"]:
            yield f"\n> {warning}"
        yield ""
        for row in rows_to_read(rival, prompts):
            change, prompt = _code(change_in(row, summary["answer"])), _code(row["prompt"], 160)
            yield f"- Prompt {row['index']}, {headline(row)}: {change} for {prompt}"
            if row["rival_prompt"] is not None:
                words = list(changed_words(row["prompt"], row["rival_prompt"]))
                yield f"  - Changed words: {_code(marked(words), 300)}"
            for label, text in replies_of(row).items():
                yield f"  - {label.capitalize()}: {_code(text)}"


def _code(text: str, limit: int | None = None) -> str:
    shown = visible(text, limit)
    fence = "`" * (1 + max(map(len, re.findall("`+", shown)), default=0))
    return f"{fence} {shown} {fence}" if len(fence) > 1 or not shown else f"`{shown}`"
