"""What the studies share."""

import statistics
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import typer

import kdps
from kdps.options.groups import Selection
from kdps.paper.compare.findings import Change
from kdps.prompts.sources import read_prompts
from kdps.report.numbers import percent


def run_study(main: Callable[..., None]) -> None:
    try:
        typer.run(main)
    except kdps.KdpsError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)


def texts_of(source: str, limit: int | None, max_chars: int | None = None) -> list[str]:
    """The distinct prompts among the first rows of a file or corpus."""
    prompts = read_prompts(source, Selection(limit=limit, max_chars=max_chars), print)
    return list(dict.fromkeys(prompt.text for prompt in prompts if prompt.text.strip()))


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[str]:
    for cells in (header, ["---"] * len(header), *rows):
        yield f"| {' | '.join(map(str, cells))} |"
    yield ""


def moved(measure: Change | None) -> str:
    """A number of `kdps.compare`, in bold where the interval of its change leaves out 0."""
    if measure is None:
        return ""
    after = "**{after:.2f}**" if measure["low"] > 0 or measure["high"] < 0 else "{after:.2f}"
    return f"{{before:.2f}} → {after} ({{low:+.2f}} to {{high:+.2f}})".format(**measure)


def mean_odds(odds: Sequence[tuple[float, float, float]]) -> str:
    """The mean of probabilities, with the means of their lower and upper bounds."""
    if not odds:
        return ""
    p, low, high = (percent(statistics.mean(each)) for each in zip(*odds, strict=True))
    return f"{p} ({low} to {high})"


def publish(out: Path, lines: Iterable[str]) -> None:
    findings = "\n".join(lines)
    (out / "findings.md").write_text(findings + "\n", encoding="utf-8")
    print(f"{findings}\nThe figures are in {out}")
