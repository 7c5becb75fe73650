"""Measures the prompts that a run folder still lacks."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from importlib.util import find_spec
from pathlib import Path

from kdps.cells import lookup
from kdps.errors import KdpsError, Notify
from kdps.grading.choices import with_choice_columns
from kdps.options.rule import NamedFunction
from kdps.options.settings import Settings
from kdps.runner.backlog import Backlog, Observer, Step
from kdps.runner.cluster.runtime import connected
from kdps.runner.jobs import LocalRunner
from kdps.runner.question import question_of
from kdps.runner.spec import ModelSpec, RunSpec
from kdps.store.manifest import Manifest
from kdps.store.parts import list_parts
from kdps.store.prompt_table import PromptTable
from kdps.store.records import Prompt, digest
from kdps.store.writer import RunWriter, writing_run


def measure_into(
    folder: Path,
    prompts: Sequence[Prompt],
    model: ModelSpec,
    observer: Observer,
    *,
    resumable: bool = True,
    follows: datetime | None = None,
    sources: str | None = None,
    anew: bool = False,
) -> None:
    """Start or resume the run in `folder`. One that isn't `resumable` is spared hashing the weights.

    A run that `follows` the one made at that time gives chat templates the same date. It starts anew, where
    others would refuse, if that run or its own model has been replaced. One that starts `anew` is refused as any
    other, before it gives up its results. `sources` is for the manifest.
    """
    if model.settings.on_ray:
        _check_for_ray(model.model)
    prompts = PromptTable.of(prompts)
    with ExitStack() as stack:
        writer, spec = stack.enter_context(_claimed(folder, prompts, model, observer, resumable, follows))
        if anew and writer.manifest and not follows:  # The runs that follow it tell it by its time.
            spec = replace(spec, created=max(_now(), spec.created + timedelta(seconds=1)))
        measure: Callable[[Backlog], Generator[Step, None, None]]
        if model.settings.on_ray:
            stack.enter_context(connected(model.settings))
            from kdps.runner.cluster.driver import Cluster

            cluster = Cluster(spec, observer.notify)
            manifest = cluster.manifest = decided(cluster.manifest, prompts, observer.notify)
            measure = cluster.measure
        else:
            engine, manifest = spec.open(observer.notify)
            manifest = decided(manifest, prompts, observer.notify)
            measure = LocalRunner(engine, manifest).measure
        what = writer.manifest.other_part(manifest.fingerprint) if follows and writer.manifest else None
        if what:
            observer.notify(f"The model of {folder} has changed in its {what}, so it is measured anew.")
            writer.discard()
        manifest = replace(_continuing(writer, manifest), sources=sources)
        if anew:
            writer.discard()
        writer.begin(manifest, prompts)
        backlog = Backlog(prompts, question_of(manifest), writer, observer)
        while True:
            for nodes, finished in stack.enter_context(closing(measure(backlog))):
                backlog.record(nodes, finished)
            if not backlog.next_round():
                break


@contextmanager
def prepared(
    folder: Path, prompts: Sequence[Prompt], model: ModelSpec, observer: Observer
) -> Iterator[tuple[RunWriter, LocalRunner]]:
    """The locked folder and a runner in this process, for a caller that chooses prompts as it goes."""
    with _claimed(folder, PromptTable.of(prompts), model, observer, True) as (writer, spec):
        engine, manifest = spec.open(observer.notify)
        yield writer, LocalRunner(engine, _continuing(writer, manifest))


@contextmanager
def _claimed(
    folder: Path,
    prompts: PromptTable,
    model: ModelSpec,
    observer: Observer,
    resumable: bool,
    follows: datetime | None = None,
) -> Iterator[tuple[RunWriter, RunSpec]]:
    """Lock the folder, unless it holds a run that these prompts and settings would not continue."""
    settings = settings_for(prompts, model.settings, observer.notify)
    prompt_digest = digest(prompts, settings.deciding_columns(prompts.column_names))
    with writing_run(folder, type(settings)) as writer:
        has_other_rule = writer.manifest and writer.manifest.settings.rule != settings.rule
        if (has_other_rule or isinstance(settings.rule, NamedFunction)) and not list_parts(folder):
            writer.manifest = None  # Its rule failed before any result, and this may be the mended call.
        if follows and writer.manifest and writer.manifest.created != follows.isoformat():
            writer.discard()
        old = writer.manifest
        if old:
            # A rule that kdps chooses is checked once it is chosen.
            early = settings.changed(answer=old.settings.rule) if settings.awaits_rule else settings
            old.check_request(folder, early, prompt_digest)
            if settings.target_as == "auto":
                settings = settings.changed(target_as=old.settings.target_as)
            if settings.dtype == "auto" and not settings.server and isinstance(model.model, str | Path):
                settings = settings.changed(dtype=old.settings.dtype)
        spec = RunSpec(
            model=model.model,
            settings=settings,
            created=datetime.fromisoformat(old.created) if old else follows or _now(),
            prompt_count=len(prompts),
            prompt_digest=prompt_digest,
            resumable=resumable,
        )
        yield writer, spec


def _now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)


def _continuing(writer: RunWriter, manifest: Manifest) -> Manifest:
    """The manifest to write, unless the model is not that of the run in the folder."""
    old = writer.manifest
    if old is None:
        return manifest
    old.check_model(writer.folder, manifest.fingerprint)
    old.check_request(writer.folder, manifest.settings, manifest.prompt_digest)
    return replace(manifest, tolerance=max(manifest.tolerance, old.tolerance))


def _check_for_ray(model: object) -> None:
    if not isinstance(model, str | Path):
        raise KdpsError(
            "Each worker loads its own model. Pass the model's name or folder, or leave out workers."
        )
    if find_spec("ray") is None:
        raise KdpsError("--workers and --ray-address need Ray. Install it with: pip install 'ray[data]'")


def decided(manifest: Manifest, prompts: PromptTable, notify: Notify) -> Manifest:
    """The manifest, with the settings that its question decides once for all the prompts."""
    return replace(manifest, settings=question_of(manifest).decided(prompts, notify))


def settings_for(prompts: PromptTable, settings: Settings, notify: Notify) -> Settings:
    """The settings in the form that a run stores, unless they name a column that the prompts lack."""
    settings.check_targets()
    unused = [option for option in settings.given() if option.name in settings.unused()]
    if unused:
        notify(f"This --method doesn't use {', '.join(option.flag for option in unused)}.")
        settings = settings.without_unused()
    present = prompts.column_names
    settings = with_choice_columns(settings, present, (prompt.columns for prompt in prompts), notify)
    for name in settings.columns:
        if name not in present and all(lookup(prompt.columns, name) is None for prompt in prompts):
            remedy = (
                f"Their other columns are {present}"
                if present
                else "Give a .csv or .jsonl file with it, or in Python dicts"
            )
            if name == settings.choices_column:
                remedy += ", or give two or more --choices as A,B"
            raise KdpsError(f"The prompts have no column {name!r}. {remedy}.")
    return settings
