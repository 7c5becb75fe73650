"""The functions that run a model over prompts."""

from __future__ import annotations

import shutil
import tempfile
import weakref
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from kdps.api.opening import AnyModel, request_for
from kdps.errors import Notify
from kdps.models.sources import ModelSource, StrPath, TokenizerSource
from kdps.settings.exploring import Accuracy
from kdps.settings.keywords import AnswersOptions, ConvergeOptions, FlipOptions, MeasureOptions, TraceOptions
from kdps.settings.measuring import Settings
from kdps.settings.request import Request
from kdps.settings.runtime import Runtime
from kdps.settings.selection import Selection
from kdps.settings.view import Pictures

if TYPE_CHECKING:
    from kdps.analysis.records.run import Run
    from kdps.api.results import ConvergenceResult
    from kdps.models.engine import CheckedModel
    from kdps.runner.spec import ModelSpec
    from kdps.store.prompt_table import PromptTable


def measure(
    prompts: StrPath | Iterable[object],
    model: AnyModel,
    *,
    out: StrPath | None = None,
    tokenizer: TokenizerSource = None,
    progress: bool = True,
    **options: Unpack[MeasureOptions],
) -> Run:
    """Find each prompt's two most likely responses, and the gap between them.

    Args:
        prompts: A file, a corpus, or a list whose items are text, lists of chat messages, or dicts of columns.
        model: A Hub name, a folder, the result of `kdps.open`, or a loaded transformers model, which is left as
            it was found.
        out: The run folder, which is resumed if it exists. Without it the run lasts as long as the result.
        tokenizer: A tokenizer or its name, if it is not the one saved with the model.
        progress: Whether to show progress on standard error.
        **options: The options of `kdps measure`, such as `method="sample"` or `max_new_tokens=4`.
    """
    return _run(*request_for("measure", model, tokenizer, options), prompts, out, tokenizer, progress)


def answers(
    prompts: StrPath | Iterable[object],
    model: AnyModel,
    *,
    out: StrPath | None = None,
    tokenizer: TokenizerSource = None,
    progress: bool = True,
    **options: Unpack[AnswersOptions],
) -> Run:
    """Find how likely each answer to each prompt is, with a proven interval and a statistical one.

    The arguments are those of `measure`, and `options` those of `kdps answers`, such as `answer="last-number"`.
    """
    return _run(*request_for("answers", model, tokenizer, options), prompts, out, tokenizer, progress)


def flip(
    prompts: StrPath | Iterable[object],
    model: AnyModel,
    *,
    out: StrPath | None = None,
    tokenizer: TokenizerSource = None,
    progress: bool = True,
    **options: Unpack[FlipOptions],
) -> Run:
    """Find the fewest small edits to each prompt that change its answer.

    The arguments are those of `measure`, and `options` those of `kdps flip`, such as `edits="harmless,typo"`.
    """
    return _run(*request_for("flip", model, tokenizer, options), prompts, out, tokenizer, progress)


def trace(
    prompts: StrPath | Iterable[object],
    model: AnyModel,
    *,
    out: StrPath | None = None,
    tokenizer: TokenizerSource = None,
    progress: bool = True,
    **options: Unpack[TraceOptions],
) -> Run:
    """Follow one long response to each prompt, and find the token where it is nearest to changing.

    The arguments are those of `measure`, and `options` those of `kdps trace`, such as `window=3`.
    """
    return _run(*request_for("trace", model, tokenizer, options), prompts, out, tokenizer, progress)


def converge(
    prompts: StrPath | Iterable[object],
    model: AnyModel,
    *,
    out: StrPath,
    tokenizer: TokenizerSource = None,
    progress: bool = True,
    **options: Unpack[ConvergeOptions],
) -> ConvergenceResult:
    """Show how the sampled estimate nears the true potential as K grows, and write figures and tables to `out`.

    The arguments are those of `measure`, and `options` those of `kdps converge`, such as `repeats=3`.

    Returns:
        `recommended_k` (None if no K suffices), the `verdict` in words, the number of `failed` prompts, the
        `figures` by name, and the tables `summary`, `prompts` and `estimates` as lists of records.
    """
    from kdps.analysis.convergence import Convergence
    from kdps.analysis.summary import cut_off_notice
    from kdps.explore.convergence import measure_ladders
    from kdps.report.convergence import verdict
    from kdps.report.folders import write_convergence
    from kdps.report.progress import ProgressBar

    request, source = request_for("converge", model, tokenizer, options)
    accuracy, pictures = request.get(Accuracy), request.get(Pictures)
    with ProgressBar(shown=progress) as bar:
        rows = read_for(request, prompts, bar.notify)
        runs = measure_ladders(Path(out), rows, model_spec(request, source, tokenizer), accuracy.repeats, bar)
        if notice := cut_off_notice(runs[0].manifest, runs[0].results):
            bar.notify(notice)
    found = Convergence(*runs, accuracy)
    tables = found.tables()
    return {
        "recommended_k": found.recommended,
        "verdict": verdict(found),
        "failed": found.failed,
        "figures": write_convergence(found, tables, Path(out), pictures.format),
        **tables,
    }


def read_for(request: Request, prompts: StrPath | Iterable[object], notify: Notify) -> PromptTable:
    """The prompts, read once the options are known to be sound. The request gains any options that they imply."""
    from kdps.prompts.harness import implied_options
    from kdps.prompts.sources import read_prompts

    for group in Settings, Runtime:
        request.get(group)
    rows = read_prompts(prompts, request.get(Selection), notify)
    request.imply(implied_options(rows[0], notify))
    return rows


def as_shown(rows: PromptTable, selection: Selection, model: ModelSpec) -> tuple[PromptTable, ModelSpec]:
    """The prompts with any choices that the model is shown, and the model with the settings that go with those."""
    from kdps.grading.listed import for_a_chat_model, with_listed_choices

    settings = model.settings
    if settings.command in ("answers", "flip") and selection.template is None:
        in_chat = for_a_chat_model(rows, settings)
        if in_chat != settings and model.is_chat():
            model = replace(model, settings=in_chat)
    return with_listed_choices(rows, selection, model.settings), model


def model_spec(request: Request, model: ModelSource | CheckedModel, tokenizer: TokenizerSource) -> ModelSpec:
    from kdps.runner.spec import ModelSpec

    return ModelSpec(
        model=model, tokenizer=tokenizer, settings=request.get(Settings), runtime=request.get(Runtime)
    )


def _run(
    request: Request,
    model: ModelSource | CheckedModel,
    prompts: StrPath | Iterable[object],
    out: StrPath | None,
    tokenizer: TokenizerSource,
    progress: bool,
) -> Run:
    from kdps.analysis.records.run import Run
    from kdps.report.progress import ProgressBar
    from kdps.runner.pipeline import measure_into

    folder = Path(tempfile.mkdtemp(prefix="kdps-") if out is None else out)
    try:
        with ProgressBar(shown=progress) as bar:
            rows = read_for(request, prompts, bar.notify)
            rows, spec = as_shown(rows, request.get(Selection), model_spec(request, model, tokenizer))
            measure_into(folder, rows, spec, bar, resumable=out is not None)
    except BaseException:
        if out is None:
            shutil.rmtree(folder, ignore_errors=True)
        raise
    run = Run(folder)
    if out is None:
        weakref.finalize(run, shutil.rmtree, folder, ignore_errors=True)
    return run
