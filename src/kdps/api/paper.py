"""The functions that study the paper's surface: `boundary`, `converge`, `map` and `compare`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from kdps.api.reading import load
from kdps.cells import lookup
from kdps.errors import KdpsError
from kdps.models.sources import StrPath
from kdps.options.keywords import asking, writing
from kdps.paper.options import BoundaryOptions, CompareOptions, ConvergeOptions, Kinds, MapOptions
from kdps.questions.asking import Prompts, read_for
from kdps.questions.measure.options import MeasureOptions
from kdps.questions.opened import AnyModel, spec_for
from kdps.store.slices import SLICE

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from kdps.api.results import BoundaryResult, ComparisonResult, ConvergenceResult
    from kdps.report.run import Run


@asking(BoundaryOptions)
def boundary(prompts: str | Sequence[str], model: AnyModel, options: BoundaryOptions) -> BoundaryResult:
    """Find where the best response changes, and write its picture, report and data to `out`.

    Args:
        prompts: Two prompts for the line between them, three for their plane, or one template.
        **options: The options of `kdps boundary`. A template needs `slots`: one or two names, each with a list
            or a range such as "0:100". The other arguments are those of `measure`.

    Returns:
        What `kdps boundary --json` prints, and the `figure`.
    """
    from kdps.paper.boundary.search import find_boundary

    find_boundary([prompts] if isinstance(prompts, str) else list(prompts), model, options)
    return _draw_boundary(Path(options.out), options.out, options.epsilon, options)


@asking(ConvergeOptions)
def converge(prompts: Prompts, model: AnyModel, options: ConvergeOptions) -> ConvergenceResult:
    """Show how the sampled estimate nears the true potential as K grows, and write figures and tables to `out`.

    The arguments are those of `measure`, and `options` those of `kdps converge`, such as `repeats=3`.

    Returns:
        `recommended_k` (None if no K suffices), the `verdict` in words, the number of `failed` prompts, the
        `figures` by name, and the tables `summary`, `prompts` and `estimates` as lists of records.
    """
    from kdps.paper.converge.outcome import Convergence, measure_ladders
    from kdps.paper.converge.summary import verdict
    from kdps.paper.folders import write_convergence
    from kdps.report.progress import ProgressBar
    from kdps.report.summary import cut_off_notice

    spec = spec_for(model, options)
    out = Path(options.out)
    with ProgressBar(shown=options.progress) as bar:
        rows, settings = read_for(prompts, spec.settings, bar.notify)
        # A server gives no whole distribution, which the local bound needs.
        each_run = settings.converted(MeasureOptions, eta=None if settings.server else options.eta)
        reference, repeats = measure_ladders(out, rows, spec, each_run, options.repeats, bar)
        notice = cut_off_notice(reference.view, reference.results)
        if notice:
            bar.notify(notice)
    found = Convergence(reference, repeats, options)
    tables = found.tables()
    return {
        "recommended_k": found.recommended,
        "verdict": verdict(found),
        "failed": found.failed,
        "figures": write_convergence(found, tables, out, options.format),
        **tables,
    }


@writing(MapOptions)
def map(runs: StrPath | Run | Sequence[StrPath | Run], out: StrPath | None, options: MapOptions) -> Figure:
    """Draw the decision potential surface of each run's prompts, as panels on one scale.

    Args:
        runs: One run or several. The folder of a `boundary` is drawn again, without its model.
        out: The folder for report.html and the pictures, each under the name of its kind.
        **options: The options of `kdps map`, such as `projection="pca"`, `kind="heatmap"` or `format="pdf"`.

    Returns:
        The figure of the first kind.
    """
    from kdps.models.embedder import embed
    from kdps.paper.folders import draw_maps
    from kdps.paper.maps.placement import Placer
    from kdps.report.progress import notify
    from kdps.report.summary import notices_about

    given = runs if isinstance(runs, Sequence) and not isinstance(runs, str) else [runs]
    if not given:
        raise KdpsError("There is no run to map. Give at least one.")
    if len(given) == 1 and isinstance(given[0], str | os.PathLike) and is_boundary(given[0]):
        return _draw_boundary(Path(given[0]), out, options.epsilon, options)["figure"]
    loaded = [load(run) for run in given]
    _check_columns(loaded, options.columns)
    figures = draw_maps(loaded, Placer(options, embed, notify), options, None if out is None else Path(out))
    for run in loaded:
        for notice in notices_about(run.view, run.outlines):
            notify(f"{run.path}: {notice}")
    return next(iter(figures.values()))


@writing(CompareOptions)
def compare(runs: Sequence[StrPath | Run], out: StrPath | None, options: CompareOptions) -> ComparisonResult:
    """Compare each later run with the first: which answers changed, and how the surface did.

    Args:
        runs: Two or more runs of the same prompts.
        out: The folder for the pictures, the tables and report.html. Without it, nothing is drawn.
        **options: The options of `kdps compare`. With `max_changed`, `passed` is false if, in any run, a larger
            share of prompts is not unchanged.

    Returns:
        What `kdps compare --json` prints, with the table `prompts` and the `figures` by name.
    """
    from kdps.models.embedder import embed
    from kdps.paper.compare.outcome import Comparison
    from kdps.paper.maps.placement import Placer
    from kdps.report.progress import notify

    if not isinstance(runs, list | tuple) or len(runs) < 2:
        raise KdpsError("A comparison needs two or more runs. Give the one from before the change first.")
    loaded = [load(run) for run in runs]
    _check_columns(loaded, options.columns)
    if options.by is not None:
        options = options.changed(columns=[*options.columns, options.by])
    found = Comparison(loaded, options, Placer(options, embed, notify))
    for each in found.summary["comparisons"]:
        for warning in each["warnings"]:
            notify(f"In {each['run']}, {warning}.")
    for hint in dict.fromkeys(hint for each in found.summary["comparisons"] for hint in each["hints"]):
        notify(hint)
    prompts = found.prompt_table()
    figures = {}
    if out is not None:
        from kdps.paper.folders import write_comparison

        figures = write_comparison(found, prompts, Path(out))
    if not (found.common or figures):
        notify("No prompt has a gap in every run, so there are no maps. Measure the same prompts in each.")
    return {**found.summary, "prompts": prompts, "figures": figures}


def is_boundary(folder: StrPath) -> bool:
    return (Path(folder) / SLICE).is_file()


def _draw_boundary(folder: Path, out: StrPath | None, epsilon: float | None, look: Kinds) -> BoundaryResult:
    from kdps.paper.boundary.outcome import Boundary
    from kdps.paper.boundary.summary import hints
    from kdps.paper.folders import draw_boundary
    from kdps.report.progress import notify

    found = Boundary(folder)
    for hint in hints(found):
        notify(hint)
    figures = draw_boundary(found, epsilon, look, None if out is None else Path(out))
    return {**found.summary, "figure": next(iter(figures.values()))}


def _check_columns(runs: Sequence[Run], names: Sequence[str]) -> None:
    """Refuse a column for the page that no run has."""
    for name in names:
        if all(lookup(prompt.columns, name) is None for run in runs for prompt in run.prompts):
            raise KdpsError(
                f"The prompts have no column {name!r}. Give --columns some of {runs[0].prompts.column_names}."
            )
