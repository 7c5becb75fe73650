"""Measures the prompts that a run folder still lacks."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kdps.errors import KdpsError
from kdps.runner.backlog import Backlog, Step
from kdps.runner.cluster.runtime import connected
from kdps.runner.observer import Observer
from kdps.runner.spec import Recipe
from kdps.settings.measuring import Runtime, Settings
from kdps.store.manifest import Manifest
from kdps.store.prompt_table import PromptTable
from kdps.store.records import Prompt, digest
from kdps.store.writer import RunWriter, open_run

if TYPE_CHECKING:
    from kdps.models.opening import Engine


def measure_into(
    folder: Path,
    prompts: Sequence[Prompt],
    model: Any,
    tokenizer: Any,
    settings: Settings,
    runtime: Runtime,
    observer: Observer,
    *,
    resumable: bool = True,
) -> None:
    """Start or resume the run in `folder`. One that isn't `resumable` is spared hashing the weights."""
    if runtime.on_ray:
        _check_for_ray(model)
    with ExitStack() as stack:
        writer, recipe = stack.enter_context(
            _claimed(folder, prompts, model, tokenizer, settings, runtime, observer, resumable)
        )
        measure: Callable[[Backlog], Generator[Step, None, None]]
        if runtime.on_ray:
            stack.enter_context(connected(runtime))
            from kdps.runner.cluster.driver import Cluster

            cluster = Cluster(recipe, observer.notify)
            manifest, measure = cluster.manifest, cluster.measure
        else:
            from kdps.questions.results import Context
            from kdps.runner.jobs import results_of

            engine, manifest = recipe.build(observer.notify)
            measure = partial(results_of, Context(engine))
        writer.begin(_continuing(writer, manifest), prompts)
        backlog = Backlog(prompts, manifest.settings, writer, observer)
        for nodes, finished in stack.enter_context(closing(measure(backlog))):
            backlog.record(nodes, finished)


@contextmanager
def prepared(
    folder: Path,
    prompts: Sequence[Prompt],
    model: Any,
    tokenizer: Any,
    settings: Settings,
    runtime: Runtime,
    observer: Observer,
) -> Iterator[tuple[RunWriter, "Engine", Manifest]]:
    """The locked folder and an engine in this process, for a caller that chooses prompts as it goes."""
    with _claimed(folder, prompts, model, tokenizer, settings, runtime, observer, True) as (writer, recipe):
        engine, manifest = recipe.build(observer.notify)
        yield writer, engine, _continuing(writer, manifest)


@contextmanager
def _claimed(
    folder: Path,
    prompts: Sequence[Prompt],
    model: Any,
    tokenizer: Any,
    settings: Settings,
    runtime: Runtime,
    observer: Observer,
    resumable: bool,
) -> Iterator[tuple[RunWriter, Recipe]]:
    """Lock the folder, unless it holds a run that these prompts and settings would not continue."""
    settings, unused = settings.without_unused()
    if unused:
        observer.notify(f"--method {settings.method} doesn't use {', '.join(unused)}.")
    _check_columns(PromptTable.of(prompts).column_names, settings, observer)
    prompt_digest = digest(prompts, settings.columns)
    with open_run(folder) as writer:
        old = writer.manifest
        if old:
            old.check_request(folder, settings, prompt_digest)
            if settings.dtype == "auto" and isinstance(model, str | Path):
                settings = replace(settings, dtype=old.settings.dtype)
        recipe = Recipe(
            model=model,
            tokenizer=tokenizer,
            settings=settings,
            runtime=runtime,
            created=datetime.fromisoformat(old.created) if old else datetime.now(UTC).replace(microsecond=0),
            prompt_count=len(prompts),
            prompt_digest=prompt_digest,
            resumable=resumable,
        )
        yield writer, recipe


def _continuing(writer: RunWriter, manifest: Manifest) -> Manifest:
    """The manifest to write, unless the model is not that of the run in the folder."""
    if (old := writer.manifest) is None:
        return manifest
    old.check_model(writer.folder, manifest.fingerprint)
    old.check_request(writer.folder, manifest.settings, manifest.prompt_digest)
    return replace(manifest, tolerance=max(manifest.tolerance, old.tolerance))


def _check_for_ray(model: Any) -> None:
    if not isinstance(model, str | Path):
        raise KdpsError(
            "Each worker loads its own model. Pass the model's name or folder, or leave out workers."
        )
    if find_spec("ray") is None:
        raise KdpsError("--workers and --ray-address need Ray. Install it with: pip install 'ray[data]'")


def _check_columns(present: list[str], settings: Settings, observer: Observer) -> None:
    for name in settings.columns:
        if name not in present:
            remedy = f"Their other columns are {present}" if present else "Give a .csv or .jsonl file with it"
            choices = ", or give two or more --choices as A,B" * (name == settings.choices_column)
            raise KdpsError(f"The prompts have no column {name!r}. {remedy}{choices}.")
    if (
        "choices" in present
        and not settings.choices
        and settings.level == "response"
        and settings.eta is None
    ):
        observer.notify(
            "The column 'choices' is not used. Add --choices choices to compare only those answers."
        )
