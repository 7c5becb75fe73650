"""How commands end."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from kdps.api.drawing import file_names
from kdps.api.reading import show
from kdps.escaping import visible

if TYPE_CHECKING:
    from kdps.store.reader import Run


@contextmanager
def resumable() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        print("Stopped. Finished prompts are saved, and the same command resumes.", file=sys.stderr)
        raise typer.Exit(130) from None


def list_written(out: Path, names: Sequence[str], formats: Sequence[str]) -> None:
    for file in file_names(names, formats):
        print(f"Wrote {visible(str(out / file))}")


def conclude(run: "Run") -> None:
    show(run)
    if run.failures:
        raise typer.Exit(1)
