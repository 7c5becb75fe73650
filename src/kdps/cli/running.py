"""What the commands that run a model share."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import typer

from kdps.api.reading import show

if TYPE_CHECKING:
    from kdps.store.run import Run


@contextmanager
def resumable() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        print("Stopped. Finished prompts are saved, and the same command resumes.", file=sys.stderr)
        raise typer.Exit(130) from None


def conclude(run: "Run") -> None:
    show(run)
    if any(result.status == "error" for result in run.results):
        raise typer.Exit(1)
