"""Runs the models of `kdps diff`, one at a time, each into a run of its own."""

import hashlib
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from kdps.analysis.diff.outcome import Difference, ModelRuns
from kdps.analysis.records.run import Run
from kdps.runner.observer import Observer
from kdps.runner.pipeline import measure_into
from kdps.runner.spec import ModelSpec
from kdps.settings.exploring import Comparing
from kdps.settings.measuring import ODDS_OPTIONS, Role, Settings
from kdps.store.files import check_owned
from kdps.store.manifest import Manifest
from kdps.store.prompt_table import PromptTable

FIRST = "first"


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
        self, name: str, first: ModelSpec, rivals: Mapping[str, ModelSpec], options: Comparing
    ) -> Difference:
        """Measure what the folder lacks. A rival that can't be found is refused before any model loads."""
        # Slow to import, so whatever can be refused without them has been.
        from kdps.models.lineup import Entry, rival_tokenizers
        from kdps.models.opening import release_memory

        entries = [Entry(each.model, each.tokenizer, each.runtime) for each in (first, *rivals.values())]
        tokenizers = rival_tokenizers(entries[0], entries[1:])
        own, odds = self._first(name, first)
        others = []
        for (rival_name, rival), tokenizer in zip(rivals.items(), tokenizers, strict=True):
            release_memory()
            others.append(self._rival(rival_name, replace(rival, tokenizer=tokenizer)))
        release_memory()
        return Difference(own, odds, others, options)

    def _first(self, name: str, model: ModelSpec) -> tuple[ModelRuns, Run | None]:
        model = self._loaded(name, model)
        greedy = self._run(FIRST, model, _greedy(model.settings, "first"))
        if not self._with_odds:
            return ModelRuns(name, greedy, None), None
        odds = self._run("odds/first", model, model.settings)
        self._announce(f"{name}, with another seed for the noise floor")
        again = self._run("odds/noise", model, replace(model.settings, seed=model.settings.seed + 1))
        return ModelRuns(name, greedy, again), odds

    def _rival(self, name: str, model: ModelSpec) -> ModelRuns:
        model = self._loaded(name, model)
        letters = re.sub("[^A-Za-z0-9]+", "-", name)[-48:].strip("-")
        folder = f"{letters}-{hashlib.sha256(name.encode()).hexdigest()[:6]}"
        greedy = self._run(f"rivals/{folder}", model, _greedy(model.settings, "rival"))
        odds = self._run(f"odds/{folder}", model, model.settings) if self._with_odds else None
        return ModelRuns(name, greedy, odds)

    def _loaded(self, name: str, model: ModelSpec) -> ModelSpec:
        """The model, loaded now if that spares its runs a load each."""
        self._announce(name)
        is_shared = self._with_odds and not model.runtime.on_ray
        return replace(model, model=model.checked(self._observer.notify)) if is_shared else model

    def _run(self, name: str, model: ModelSpec, settings: Settings) -> Run:
        first, folder = self._out / FIRST, self._out / name
        runtime = replace(model.runtime, kept=str(first.resolve() / "kept"))
        follows = None if name == FIRST else datetime.fromisoformat(Manifest.read(first).created)
        model = replace(model, settings=settings, runtime=runtime)
        measure_into(folder, self._prompts, model, self._observer, resumable=self._resumable, follows=follows)
        return Run(folder)


def _greedy(settings: Settings, role: Role) -> Settings:
    """The settings of `kdps answers`, less all that only its odds use."""
    unused = {name: Settings.options()[name].default for name in (*ODDS_OPTIONS, "budget", "odds")}
    return Settings(**{**vars(settings), **unused, "role": role})
