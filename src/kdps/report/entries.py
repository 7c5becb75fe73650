"""One prompt's result in the terminal."""

from rich.table import Table
from rich.text import Text

from kdps.escaping import quoted, visible
from kdps.store.reader import Run
from kdps.store.records import Position, Result

# The colour of a token whose gap is under each value. The weakest one is bracketed too, for plain output.
_TRACE_STYLES = {0.1: "bold red", 0.5: "yellow", 2.0: "cyan"}
TRACE_KEY = Text.assemble(
    "Tokens by gap: ", *((f"under {gap:g}  ", style) for gap, style in _TRACE_STYLES.items()), "⟦weakest⟧"
)
AROUND = 200  # Tokens shown on each side of the weakest.
SHARES_SHOWN = 4


def entry(run: Run, result: Result) -> Table:
    gap, shared = result.gap or 0.0, result.fork_prefix or ""
    table = Table.grid(padding=(0, 2))
    table.add_column(justify="right", min_width=10, no_wrap=True)
    table.add_column(overflow="fold")

    def row(name: str, text: Text | str, style: str = "dim") -> None:
        table.add_row(Text(name, style), Text(text) if isinstance(text, str) else text)

    prompt = Text.assemble(
        (f"#{result.index} ", "dim"), (visible(run.prompts[result.index].text, 160), "bold")
    )
    row("tie" if gap < run.manifest.tolerance else f"gap {gap:.4f}", prompt, "bold")
    if result.trace and result.position is not None:
        row("response", _trace(result.trace, result.position))
        row("weakest", f"token {result.position + 1:,} of {len(result.trace):,}")
    row("best", _response(result.best, shared, result.fork_best, "cyan"))
    row("runner-up", _response(result.runner_up, shared, result.fork_runner_up, "magenta"))
    if not (result.trace or run.manifest.labels or run.manifest.settings.choices):
        row(
            "part at",
            f"token {(result.fork or 0) + 1}: {quoted(result.fork_best)} or {quoted(result.fork_runner_up)}",
        )
    if result.best_key is not None:
        row("answers", f"{quoted(result.best_key)} or {quoted(result.runner_up_key)}")
    if result.key_shares:
        shares = result.key_shares[:SHARES_SHOWN]
        row(
            "draws",
            ", ".join(
                f"{quoted(s['key'])} {s['share']:.1%} ({s['low']:.1%} to {s['high']:.1%})" for s in shares
            ),
        )
    if result.correct is not None:
        margin = "" if result.margin is None else f", margin {result.margin:+.4f}"
        row(
            "target",
            f"{'right' if result.correct else 'wrong'}{margin}{', unproven' * (not result.margin_proven)}",
        )
    if result.status == "bounded":
        row("unproven", f"the true gap is between {result.gap_low:.4f} and {result.gap_high:.4f}", "yellow")
    return table


def _response(response: str | None, shared: str, token: str | None, colour: str) -> Text:
    """With the token where it parts from its rival in colour."""
    text = Text(quoted(response))
    start = 1 + len(visible(shared.rstrip("\ufffd")))
    text.stylize(f"bold {colour}", start, start + len(visible(token or "")))
    return text


def _trace(positions: list[Position], weakest: int) -> Text:
    start, end = max(0, weakest - AROUND), weakest + AROUND
    text = Text("… " * (start > 0))
    for at, position in enumerate(positions[start:end], start):
        gap, piece = position["gap"], visible(position["text"])
        style = next((style for limit, style in _TRACE_STYLES.items() if gap is not None and gap < limit), "")
        text.append(*((f"⟦{piece}⟧", f"{style} reverse") if at == weakest else (piece, style)))
    return text.append(" …" * (end < len(positions)))
