"""What the studies share."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import typer
from scipy.stats import rankdata

import kdps
from kdps.options.groups import Selection
from kdps.paper.compare.findings import Change
from kdps.prompts.sources import read_prompts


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


def auroc(changed: Any, firmness: Any) -> Any:
    """The chance that a changed answer was less firm than an unchanged one. Ties count half."""
    count = changed.sum(axis=-1)
    ranks = (rankdata(-firmness, axis=-1) * changed).sum(axis=-1)
    with np.errstate(invalid="ignore"):
        return (ranks - count * (count + 1) / 2) / (count * (changed.shape[-1] - count))


def auroc_interval(changed: Any, *signs: Any) -> tuple[float, float, float] | None:
    """The first sign's AUROC, less the second's if there is one, with its paired 95% bootstrap interval."""
    if changed.all() or not changed.any():
        return None

    def statistic(changed: Any, first: Any, *others: Any) -> Any:
        return auroc(changed, first) - sum(auroc(changed, other) for other in others)

    drawn = np.random.default_rng(0).integers(len(changed), size=(2000, len(changed)))
    low, high = np.nanquantile(statistic(changed[drawn], *(sign[drawn] for sign in signs)), [0.025, 0.975])
    return float(statistic(changed, *signs)), float(low), float(high)


def publish(out: Path, lines: Iterable[str]) -> None:
    findings = "\n".join(lines)
    (out / "findings.md").write_text(findings + "\n", encoding="utf-8")
    print(f"{findings}\nThe figures are in {out}")
