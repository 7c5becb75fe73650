"""Makes docs/reference.md from the code. Run as a script, this writes it."""

import ast
import inspect
from collections import defaultdict
from pathlib import Path

from kdps.questions.answers.options import AnswersOptions
from kdps.questions.diff.options import DiffOptions
from kdps.questions.flip.options import FlipOptions
from kdps.questions.trace.options import TraceOptions
from kdps.runner import record

PAGE = Path(__file__).parents[1] / "docs" / "reference.md"
KINDS = AnswersOptions, DiffOptions, FlipOptions, TraceOptions
OPTIONS = """# Options and columns

`make reference` writes this page from the code.

## Options

`kdps COMMAND --help` has the same with the defaults, also for the paper's commands.
"""
COLUMNS = """
## Columns

`kdps export` writes those that apply to a run, and then your input's, with `input_` in front where a name is taken.
Gaps are in nats, and positions count from 0.
"""


def table(title, first_column, rows):
    lines = [f"| {', '.join(f'`{name}`' for name in names)} | {text} |" for names, text in rows]
    return "\n".join(["", f"### {title}", "", f"| {first_column} | Meaning |", "|---|---|", *lines, ""])


def option_tables():
    """A table for each set of commands that share options, the largest sets first."""
    commands, rows = defaultdict(list), defaultdict(list)
    for kind in KINDS:
        for option in kind.offered().values():
            commands[option.flag, option.field.description.replace("\\", "\\\\")].append(kind.command)
    for (flag, text), sharing in commands.items():
        rows[tuple(sharing)].append(([flag], text))
    for sharing in sorted(rows, key=len, reverse=True):
        yield table(f"Of {', '.join(sharing)}", "Option", rows[sharing])


def column_tables():
    *groups, _ = (
        node for node in ast.parse(inspect.getsource(record)).body if isinstance(node, ast.ClassDef)
    )
    for group in groups:
        rows, names = [], []
        for node in group.body[1:]:
            if isinstance(node, ast.AnnAssign):
                names.append(node.target.id)
            else:
                rows.append((names, " ".join(node.value.value.split())))
                names = []
        assert not names, f"{names} have no docstring."
        yield table(ast.get_docstring(group), "Column", rows)


def reference():
    return "".join([OPTIONS, *option_tables(), COLUMNS, *column_tables()])


if __name__ == "__main__":
    PAGE.write_text(reference(), "utf-8")
