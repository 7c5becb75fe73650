"""The `--dry-run` of every command that takes prompts."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import typer

from kdps.escaping import counted, quoted, visible
from kdps.options.settings import Settings
from kdps.questions.asking import as_shown, read_for
from kdps.questions.opened import spec_for

if TYPE_CHECKING:
    from kdps.runner.dry_run import Preview


def print_dry_run(prompts: str | Sequence[str], model: str, settings: Settings) -> None:
    from kdps.report.progress import notify
    from kdps.runner.dry_run import previews

    rows, settings = read_for(prompts, settings, notify)
    rows, spec = as_shown(rows, spec_for(model, settings))
    found = list(previews(rows, spec, notify))
    print(*_lines(found, len(rows)), sep="\n")
    if any(preview.error for preview in found):
        raise typer.Exit(1)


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
