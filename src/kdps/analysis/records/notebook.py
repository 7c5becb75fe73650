"""What a run looks like in a notebook."""

import html
import statistics
from collections import Counter
from collections.abc import Sequence

from kdps.escaping import out_of, visible
from kdps.questions.question import Question
from kdps.store.records import Prompt, Result

ROWS = 10


def summary_html(question: Question[Result], prompts: Sequence[Prompt], results: Sequence[Result]) -> str:
    manifest = question.manifest
    nearest = sorted((r for r in results if r.gap is not None), key=lambda r: r.gap or 0.0)
    counts = [f"{count:,} {status}" for status, count in Counter(r.status for r in results).most_common()]
    facts = f"{out_of(len(results), manifest.prompt_count)}: {', '.join(counts) or 'none measured'}."
    if nearest:
        facts += (
            f" Median gap {statistics.median(r.gap or 0.0 for r in nearest):.3f} nats. Nearest the boundary:"
        )
    rows = [_row("th", ["index", "gap", "status", "prompt", "best", "runner_up"])]
    rows += (
        _row(
            "td",
            [str(r.index), f"{r.gap:.4f}", r.status, prompts[r.index].text, r.best or "", r.runner_up or ""],
        )
        for r in nearest[:ROWS]
    )
    head = f"<p><b>{_text(manifest.model)}</b> {_text(question.describe())}<br>{facts}</p>"
    return f'<div class="tex2jax_ignore mathjax_ignore">{head}<table>{"".join(rows)}</table></div>'


def _row(tag: str, cells: Sequence[str]) -> str:
    style = 'dir="auto" style="text-align: start; white-space: pre-wrap"'
    return f"<tr>{''.join(f'<{tag} {style}>{_text(cell)}</{tag}>' for cell in cells)}</tr>"


def _text(text: str) -> str:
    """Escaped text. Each dollar sign gets its own element, so that no pair is taken for mathematics."""
    return html.escape(visible(text, 160)).replace("$", "<span>$</span>")
