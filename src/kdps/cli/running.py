"""How commands end."""

import json
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from kdps.api.reading import show
from kdps.escaping import visible

if TYPE_CHECKING:
    from kdps.analysis.records.run import Run


@contextmanager
def resumable() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        print("Stopped. Finished prompts are saved, and the same command resumes.", file=sys.stderr)
        raise typer.Exit(130) from None


def list_written(out: Path, names: Iterable[str], formats: Sequence[str]) -> None:
    from kdps.report.folders import file_names

    for file in file_names(names, formats):
        print(f"Wrote {visible(str(out / file))}")


def conclude(run: "Run") -> None:
    show(run)
    if run.failures:
        raise typer.Exit(1)


def print_json(found: Mapping[str, object], without: Collection[str]) -> None:
    print(json.dumps({key: value for key, value in found.items() if key not in without}, indent=2))
