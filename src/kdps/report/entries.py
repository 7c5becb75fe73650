"""One prompt's result in the terminal."""

from rich.table import Table
from rich.text import Text

from kdps.analysis.records.run import Run
from kdps.escaping import quoted, visible
from kdps.questions.question import Row
from kdps.report.frames import Frame
from kdps.store.records import Result

THOUGHT_END = 70  # Characters shown of each end of a long thought.


def entry(run: Run, result: Result, frame: Frame) -> Table:
    """The gap and the prompt, and under them the rows that the run's question gives."""
    table = Table.grid(padding=(0, 2))
    table.add_column(justify="right", min_width=10, no_wrap=True)
    table.add_column(overflow="fold")
    gap = result.gap or 0.0
    own_lines = frame.inside(run.prompts[result.index].text)
    prompt = [(f"#{result.index} ", "dim"), (visible(own_lines, 160), "bold")]
    head = Row("tie" if gap < run.manifest.tolerance else f"gap {gap:.4f}", prompt, "bold")
    thought = [Row("thought", _abridged(result.thought))] if result.thought else []
    for name, text, style in head, *thought, *run.question.rows(result):
        table.add_row(Text(name, style), Text(text) if isinstance(text, str) else Text.assemble(*text))
    return table


def _abridged(thought: str) -> str:
    is_long = len(thought) > 3 * THOUGHT_END
    return quoted(f"{thought[:THOUGHT_END]} … {thought[-THOUGHT_END:]}" if is_long else thought)
