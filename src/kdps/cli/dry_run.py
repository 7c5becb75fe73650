"""The `--dry-run` of every command that takes prompts."""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import typer

from kdps.errors import LoadError
from kdps.escaping import counted, quoted, visible
from kdps.options.settings import Settings
from kdps.questions.asking import as_shown, as_shown_in_chat, read_for
from kdps.questions.opened import spec_for

if TYPE_CHECKING:
    from kdps.runner.dry_run import Preview
    from kdps.store.prompt_table import PromptTable


def print_dry_run(prompts: str | Sequence[str], model: str, settings: Settings) -> None:
    from kdps.report.progress import notify
    from kdps.runner.dry_run import previews

    rows, settings = read_for(prompts, settings, notify)
    try:
        rows, spec = as_shown(rows, spec_for(model, settings))
        found = list(previews(rows, spec, notify))
    except LoadError:
        if not (settings.server and settings.chooses_rule) or settings.tokenizer:
            raise
        print(*_request_lines(*as_shown_in_chat(rows, settings)), sep="\n")
        return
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


def _request_lines(rows: "PromptTable", settings: Settings) -> Iterator[str]:
    """What a chat endpoint would be sent."""
    from kdps.models.endpoint.checks import MOST_CHECKS
    from kdps.models.endpoint.requests import prompt_fields
    from kdps.runner.dry_run import SHOWN

    for number, prompt in enumerate(rows[:SHOWN]):
        yield f"#{number} {visible(json.dumps(prompt_fields(prompt, settings), ensure_ascii=False))}\n"
    most = len(rows) * settings.question_type().most_requests(settings, rows) + MOST_CHECKS
    yield (
        f"The model has no tokenizer here, so a run would send {counted(len(rows), 'prompt')} to its chat endpoint, "
        f"in at most {counted(most, 'request')}. Nothing was sent or written."
    )


def _boundaries(tokens: list[str]) -> str:
    return f"│{'│'.join(map(visible, tokens))}│"
