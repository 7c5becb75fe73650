"""Measures the prompts that a run folder still lacks."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from kdps.errors import KdpsError, PromptError
from kdps.models.interface import Tokens
from kdps.search.scheduler import run_searches
from kdps.store.manifest import Manifest
from kdps.store.records import Prompt, Result, digest
from kdps.store.settings import Runtime, Settings
from kdps.store.writer import RunWriter, open_run

if TYPE_CHECKING:
    from kdps.models.engine import Engine


class Observer(Protocol):
    def notify(self, message: str) -> None: ...

    def begin(self, total: int, done: int) -> None: ...

    def advance(self, prompts: int, nodes: int) -> None: ...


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
    settings, unused = settings.without_unused()
    if unused:
        observer.notify(f"--method {settings.method} doesn't use {', '.join(unused)}.")
    prompt_digest = digest(prompts)
    with open_run(folder) as writer:
        old = writer.manifest
        if old:
            old.check_request(folder, settings, prompt_digest)
            if settings.dtype == "auto" and isinstance(model, str | Path):
                settings = replace(settings, dtype=old.settings.dtype)
        created = datetime.fromisoformat(old.created) if old else datetime.now(UTC).replace(microsecond=0)

        from kdps.models.engine import (
            Engine,
        )  # Slow to import, so whatever can be refused without it has been.

        engine = Engine(model, tokenizer, settings, runtime, today=created, notify=observer.notify)
        if not engine.settings.chat and all(prompt.messages is not None for prompt in prompts):
            raise KdpsError("Chat messages need a chat template. Use a chat model, without --no-chat.")
        manifest = Manifest(
            model=engine.name,
            settings=engine.settings,
            prompt_count=len(prompts),
            prompt_digest=prompt_digest,
            fingerprint=engine.fingerprint() if resumable else {},
            tolerance=max(engine.tolerance, old.tolerance if old else 0),
            device=engine.device,
            created=created.isoformat(),
            versions={name: version(name) for name in ("kdps", "torch", "transformers")},
        )
        if old:
            old.check_model(folder, manifest.fingerprint)
            old.check_request(folder, manifest.settings, prompt_digest)
        writer.begin(manifest, prompts)
        _measure(engine, prompts, writer, observer)


def _measure(engine: "Engine", prompts: Sequence[Prompt], writer: RunWriter, observer: Observer) -> None:
    from kdps.measure.searches import Searches

    stored = writer.stored(observer.notify)
    equal: dict[str, list[int]] = defaultdict(list)  # Equal prompts are computed once.
    for index, prompt in enumerate(prompts):
        status, budget, _ = stored.get(index, ("error", None, None))
        if status == "error" or (status == "bounded" and budget and budget < engine.settings.budget):
            equal[prompt.identity].append(index)
    observer.begin(len(prompts), len(prompts) - sum(map(len, equal.values())))

    def encoded() -> Iterator[tuple[list[int], Tokens]]:
        for indices in equal.values():
            try:
                yield indices, engine.encode(prompts[indices[0]])
            except PromptError as error:
                for index in indices:
                    if stored.get(index) != ("error", None, str(error)):
                        writer.add(Result(index=index, status="error", error=str(error)), None)
                observer.advance(len(indices), 0)

    searches = Searches(engine)
    for nodes, finished in run_searches(engine.model, encoded(), lambda _, prompt: searches.start(prompt)):
        for indices, search in finished:
            result = searches.result(indices[0], search)
            for index in indices:
                writer.add(replace(result, index=index), None if search.failed else search.prompt.embedding)
        writer.save_if_due()
        observer.advance(sum(len(indices) for indices, _ in finished), nodes)
