"""The `--dry-run` of every command that takes prompts."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kdps.api.measuring import as_shown, model_spec, read_for
from kdps.errors import KdpsError
from kdps.escaping import counted, quoted, visible
from kdps.settings.request import Request
from kdps.settings.selection import Selection

if TYPE_CHECKING:
    from kdps.runner.dry_run import Preview

DryRun = Annotated[
    bool,
    typer.Option(
        "--dry-run", help="Only show the first prompts, choices and targets as tokens. Loads no weights."
    ),
]


def print_dry_run(request: Request, prompts: str | Sequence[str], model: str, tokenizer: str | None) -> None:
    from kdps.report.progress import notify
    from kdps.runner.dry_run import previews

    rows = read_for(request, prompts, notify)
    rows, spec = as_shown(rows, request.get(Selection), model_spec(request, model, tokenizer))
    found = list(previews(rows, spec, notify))
    print(*_lines(found, len(rows)), sep="\n")
    if any(preview.error for preview in found):
        raise typer.Exit(1)


def required(out: Path | None) -> Path:
    """The folder, which only a dry run can do without."""
    if out is None:
        raise KdpsError("Give --out, the folder to write, or --dry-run.")
    return out


def _lines(previews: Iterable["Preview"], total: int) -> Iterator[str]:
    for preview in previews:
        if preview.error:
            yield f"#{preview.number} would fail: {visible(preview.error)}\n"
            continue
        yield f"#{preview.number}, {counted(len(preview.tokens), 'token')}"
        yield f"{'prompt':>14}  {quoted(preview.text)}"
        yield f"{'its tokens':>14}  {_boundaries(preview.tokens)}"
        yield from (f"{role:>14}  {_boundaries(tokens)}" for role, tokens in preview.given)
        yield ""
    yield f"A run would measure {counted(total, 'prompt')}. No weights were loaded, and nothing was written."


def _boundaries(tokens: list[str]) -> str:
    return f"│{'│'.join(map(visible, tokens))}│"
