"""The functions that run a model over prompts."""

from __future__ import annotations

import shutil
import tempfile
import weakref
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kdps.api.drawing import PictureFormat, picture_formats
from kdps.api.reading import StrPath, load
from kdps.settings.request import Request, request_for

if TYPE_CHECKING:
    from kdps.store.reader import Run

LAMBDAS = (0.1, 1.0, 16.0, 64.0, 256.0, 2048.0)


def measure(
    prompts: StrPath | Iterable[Any],
    model: Any,
    *,
    out: StrPath | None = None,
    tokenizer: Any = None,
    progress: bool = True,
    **options: Any,
) -> Run:
    """Find each prompt's two most likely responses, and the gap between them.

    Args:
        prompts: A file, a corpus, or a list whose items are text, lists of chat messages, or dicts of columns.
        model: A Hub name, a folder, or a loaded transformers model, which is left as it was found.
        out: The run folder, which is resumed if it exists. Without it the run lasts as long as the result.
        tokenizer: A tokenizer or its name, if it is not the one saved with the model.
        progress: Whether to show progress on standard error.
        **options: The options of `kdps measure`, such as `method="sample"` or `max_new_tokens=4`.
    """
    return _run(request_for("measure", options), prompts, model, out, tokenizer, progress)


def trace(
    prompts: StrPath | Iterable[Any],
    model: Any,
    *,
    out: StrPath | None = None,
    tokenizer: Any = None,
    progress: bool = True,
    **options: Any,
) -> Run:
    """Follow one long response to each prompt, and find the token where it is nearest to changing.

    The arguments are those of `measure`, and `options` those of `kdps trace`, such as `window=3`.
    """
    return _run(request_for("trace", options), prompts, model, out, tokenizer, progress)


def converge(
    prompts: StrPath | Iterable[Any],
    model: Any,
    *,
    out: StrPath,
    tokenizer: Any = None,
    progress: bool = True,
    repeats: int = 5,
    error: float = 1.0,
    delta: float = 0.05,
    lambdas: Sequence[float] = LAMBDAS,
    format: PictureFormat | Sequence[PictureFormat] = "png",
    **options: Any,
) -> dict[str, Any]:
    """Show how the sampled estimate nears the true potential as K grows, and write figures and tables to `out`.

    Args:
        repeats: How many times each prompt is sampled, each with its own seed.
        error: The error of the potential, in nats², that the recommended K keeps to.
        delta: The share of estimates that may miss that, and the δ of the bounds.
        lambdas: The errors whose chance is drawn.
        **options: The options of `kdps converge`. The other arguments are those of `measure`.

    Returns:
        `recommended_k` (None if no K suffices), the `verdict` in words, the number of `failed` prompts, the
        `figures` by name, and the tables `summary`, `prompts` and `estimates` as lists of records.
    """
    from kdps.analysis.convergence import Convergence, Demands
    from kdps.explore.convergence import measure_ladders
    from kdps.prompts.sources import read_prompts
    from kdps.report.convergence import convergence_figures, verdict
    from kdps.report.figures import save_figures
    from kdps.report.progress import ProgressBar
    from kdps.store.export import write_csv

    settings, selection, runtime = request_for("converge", options)
    demands = Demands(repeats=repeats, error=error, delta=delta, lambdas=tuple(lambdas))
    formats, folder = picture_formats(format), Path(out)
    with ProgressBar(shown=progress) as bar:
        rows = read_prompts(prompts, selection, bar.notify)
        runs = measure_ladders(folder, rows, model, tokenizer, settings, runtime, bar, demands.repeats)
    found = Convergence(*runs, demands)
    tables, figures = found.tables(), convergence_figures(found)
    for name, records in tables.items():
        write_csv(folder / f"{name}.csv", records)
    save_figures(figures, folder, formats)
    outcome = {"recommended_k": found.recommended, "verdict": verdict(found), "failed": found.failed}
    return {**outcome, "figures": figures, **tables}


def _run(
    request: Request,
    prompts: StrPath | Iterable[Any],
    model: Any,
    out: StrPath | None,
    tokenizer: Any,
    progress: bool,
) -> Run:
    from kdps.prompts.sources import read_prompts
    from kdps.report.progress import ProgressBar
    from kdps.runner.pipeline import measure_into

    settings, selection, runtime = request
    folder = Path(tempfile.mkdtemp(prefix="kdps-") if out is None else out)
    try:
        with ProgressBar(shown=progress) as bar:
            rows = read_prompts(prompts, selection, bar.notify)
            measure_into(folder, rows, model, tokenizer, settings, runtime, bar, resumable=out is not None)
    except BaseException:
        if out is None:
            shutil.rmtree(folder, ignore_errors=True)
        raise
    run = load(folder)
    if out is None:
        weakref.finalize(run, shutil.rmtree, folder, ignore_errors=True)
    return run
