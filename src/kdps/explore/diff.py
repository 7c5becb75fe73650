"""Runs the models of `kdps diff`, one at a time, each into a run of its own."""

import hashlib
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

from kdps.analysis.diff.outcome import Difference, ModelRuns
from kdps.analysis.records.run import Run
from kdps.errors import KdpsError
from kdps.runner.observer import Observer
from kdps.runner.pipeline import measure_into
from kdps.runner.spec import ModelSpec
from kdps.settings.exploring import Comparing
from kdps.settings.measuring import ODDS_OPTIONS, Role, Settings
from kdps.store.files import check_owned
from kdps.store.manifest import MANIFEST, Manifest
from kdps.store.prompt_table import PromptTable

FIRST = "first"
_READING = ("answer", "answer_reason", "choices", "lists_choices")


class DiffFolder:
    """The --out of one comparison. The models' settings are those of `kdps answers`, which runs if `with_odds`."""

    def __init__(
        self,
        out: Path,
        prompts: PromptTable,
        observer: Observer,
        announce: Callable[[str], None],
        *,
        with_odds: bool,
        resumable: bool,
    ) -> None:
        check_owned(out, FIRST, "diff")
        self._out, self._prompts, self._observer, self._announce = out, prompts, observer, announce
        self._with_odds, self._resumable = with_odds, resumable

    def measure(
        self,
        name: str,
        first: ModelSpec,
        rivals: Mapping[str, ModelSpec],
        options: Comparing,
        *,
        has_own_limit: bool,
    ) -> Difference:
        """Measure what the folder lacks. A rival that can't be found is refused before any model loads."""
        # Slow to import, so whatever can be refused without them has been.
        from kdps.models.lineup import Entry, rival_tokenizers
        from kdps.models.opening import release_memory

        entries = [Entry(each.model, each.tokenizer, each.runtime) for each in (first, *rivals.values())]
        tokenizers = rival_tokenizers(entries[0], entries[1:])
        own, odds = self._first(name, first, self._was_interrupted(rivals))
        # Every rival is read as the first model is, whatever kdps would choose for it alone.
        reading = {each: getattr(own.greedy.manifest.settings, each) for each in _READING}
        others = []
        for (rival_name, rival), tokenizer in zip(rivals.items(), tokenizers, strict=True):
            release_memory()
            sources = self._sources(rival)
            rival = replace(rival, tokenizer=tokenizer, settings=_read_as(rival.settings, reading))
            others.append(self._rival(rival_name, rival, sources))
        release_memory()
        return Difference(own, odds, others, options, has_own_limit=has_own_limit)

    def _first(self, name: str, model: ModelSpec, is_resumed: bool) -> tuple[ModelRuns, Run | None]:
        sources = self._sources(model)
        model = self._loaded(name, model)
        greedy = self._run(FIRST, model, _greedy(model.settings, "first"), sources, is_resumed)
        if not self._with_odds:
            return ModelRuns(name, greedy, None), None
        odds = self._run("odds/first", model, model.settings, sources, is_resumed)
        self._announce(f"{name}, with another seed for the noise floor")
        other_seed = replace(model.settings, seed=model.settings.seed + 1)
        return ModelRuns(name, greedy, self._run("odds/noise", model, other_seed, sources, is_resumed)), odds

    def _rival(self, name: str, model: ModelSpec, sources: str | None) -> ModelRuns:
        model, folder = self._loaded(name, model), _folder_of(name)
        greedy = self._run(f"rivals/{folder}", model, _greedy(model.settings, "rival"), sources)
        odds = self._run(f"odds/{folder}", model, model.settings, sources) if self._with_odds else None
        return ModelRuns(name, greedy, odds)

    def _sources(self, model: ModelSpec) -> str | None:
        return model.sources() if self._resumable else None

    def _was_interrupted(self, rivals: Iterable[str]) -> bool:
        """Whether a run that rests on the first model's was left unfinished."""
        folders = list(map(_folder_of, rivals))
        names = [f"rivals/{folder}" for folder in folders]
        if self._with_odds:
            names += [f"odds/{folder}" for folder in ("first", "noise", *folders)]
        return any(_is_begun(self._out / name) and not _is_finished(self._out / name) for name in names)

    def _loaded(self, name: str, model: ModelSpec) -> ModelSpec:
        """The model, loaded now if that spares its runs a load each."""
        self._announce(name)
        is_shared = self._with_odds and not model.runtime.on_ray
        return replace(model, model=model.checked(self._observer.notify)) if is_shared else model

    def _run(
        self, name: str, model: ModelSpec, settings: Settings, sources: str | None, is_resumed: bool = False
    ) -> Run:
        first, folder = self._out / FIRST, self._out / name
        runtime = replace(model.runtime, kept=str(first.resolve() / "kept"))
        anew = _is_begun(folder) and not _may_reuse(folder, sources, is_resumed)
        if anew and not sources:
            self._observer.notify(
                f"More than files on disk decides the results in {folder}, so they are measured again."
            )
        measure_into(
            folder,
            self._prompts,
            replace(model, settings=settings, runtime=runtime),
            self._observer,
            resumable=self._resumable,
            follows=None if name == FIRST else datetime.fromisoformat(Manifest.read(first).created),
            sources=sources,
            anew=anew,
        )
        return Run(folder)


def _may_reuse(folder: Path, sources: str | None, is_resumed: bool) -> bool:
    """Whether the same files decided the run's results. Where files don't tell, only an interrupted one goes on."""
    before = Manifest.read(folder).sources
    if sources and before:
        return sources == before
    return is_resumed or not _is_finished(folder)


def _is_begun(folder: Path) -> bool:
    return (folder / MANIFEST).exists()


def _is_finished(folder: Path) -> bool:
    try:
        run = Run(folder)
        return len(run) == run.manifest.prompt_count
    except KdpsError:  # A file is damaged, and what it held can't be told.
        return True


def _folder_of(rival: str) -> str:
    letters = re.sub("[^A-Za-z0-9]+", "-", rival)[-48:].strip("-")
    return f"{letters}-{hashlib.sha256(rival.encode()).hexdigest()[:6]}"


def _read_as(settings: Settings, reading: Mapping[str, Any]) -> Settings:
    """The settings with these values. A function stays, since a run stores only its name."""
    return replace(settings, **{**reading, "answer": settings.answer or reading["answer"]})


def _greedy(settings: Settings, role: Role) -> Settings:
    """The settings of `kdps answers`, less all that only its odds use."""
    unused = {name: Settings.options()[name].default for name in (*ODDS_OPTIONS, "budget", "odds")}
    return Settings(**{**vars(settings), **unused, "role": role})
