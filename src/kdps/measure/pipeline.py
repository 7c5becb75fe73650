"""Measures the prompts that a run folder still lacks."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kdps.errors import KdpsError
from kdps.measure.observer import Observer
from kdps.store.manifest import Manifest
from kdps.store.records import Prompt, digest
from kdps.store.settings import Runtime, Settings
from kdps.store.writer import RunWriter, open_run

if TYPE_CHECKING:
    from kdps.models.engine import Engine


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
    with prepared(
        folder, prompts, model, tokenizer, settings, runtime, observer, resumable=resumable
    ) as ready:
        from kdps.measure.jobs import run_jobs

        writer, engine, manifest = ready
        writer.begin(manifest, prompts)
        run_jobs(engine, prompts, writer, observer)


@contextmanager
def prepared(
    folder: Path,
    prompts: Sequence[Prompt],
    model: Any,
    tokenizer: Any,
    settings: Settings,
    runtime: Runtime,
    observer: Observer,
    *,
    resumable: bool = True,
) -> Iterator[tuple[RunWriter, "Engine", Manifest]]:
    """Lock the folder and load the model, unless the folder holds a run that these would not continue."""
    settings, unused = settings.without_unused()
    if unused:
        observer.notify(f"--method {settings.method} doesn't use {', '.join(unused)}.")
    check_columns(prompts, settings, observer)
    prompt_digest = digest(prompts, settings.columns)
    with open_run(folder) as writer:
        old = writer.manifest
        if old:
            old.check_request(folder, settings, prompt_digest)
            if settings.dtype == "auto" and isinstance(model, str | Path):
                settings = replace(settings, dtype=old.settings.dtype)
        created = datetime.fromisoformat(old.created) if old else datetime.now(UTC).replace(microsecond=0)

        # Slow to import, so whatever can be refused without them has been.
        from kdps.models.engine import load, prepare

        loaded = load(model, tokenizer, settings.dtype, runtime, observer.notify)
        engine = prepare(loaded, settings, runtime, created, observer.notify)
        manifest = Manifest(
            model=loaded.name,
            settings=engine.settings,
            prompt_count=len(prompts),
            prompt_digest=prompt_digest,
            fingerprint=engine.fingerprint(weights=resumable),
            stop_texts=[engine.decode([token]) for token in sorted(engine.stop_tokens)],
            labels=getattr(engine, "labels", None),
            tolerance=max(engine.tolerance, old.tolerance if old else 0),
            device=str(loaded.model.device),
            created=created.isoformat(),
            versions={name: version(name) for name in ("kdps", "torch", "transformers")},
        )
        if old:
            old.check_model(folder, manifest.fingerprint)
            old.check_request(folder, manifest.settings, prompt_digest)
        yield writer, engine, manifest


def check_columns(prompts: Sequence[Prompt], settings: Settings, observer: Observer) -> None:
    present = dict.fromkeys(name for prompt in prompts for name in prompt.columns)
    for name in settings.columns:
        if name not in present:
            remedy = (
                f"Their other columns are {list(present)}"
                if present
                else "Give a .csv or .jsonl file with it"
            )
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
