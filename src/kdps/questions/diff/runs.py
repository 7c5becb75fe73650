"""Runs the models of `kdps diff`, one at a time, each into a run of its own."""

import hashlib
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from kdps.errors import KdpsError
from kdps.questions.answers.options import USUAL_WIDTH, AnswersOptions, Odds
from kdps.questions.diff.options import DiffOptions, GreedyRun
from kdps.questions.diff.outcome import Difference, ModelRuns
from kdps.report.progress import ProgressBar
from kdps.runner.pipeline import measure_into
from kdps.runner.run import Run
from kdps.runner.spec import ModelSpec
from kdps.store.files import check_owned
from kdps.store.manifest import MANIFEST, Manifest, question_in
from kdps.store.prompt_table import PromptTable
from kdps.store.reader import RunReader
from kdps.store.records import Result

FIRST = "first"
_READING = ("answer", "answer_reason", "choices", "lists_choices")


class DiffFolder:
    """The --out of one comparison."""

    def __init__(self, out: Path, prompts: PromptTable, options: DiffOptions, progress: ProgressBar) -> None:
        check_owned(out, FIRST, "diff")
        self._out, self._prompts, self._options, self._progress = out, prompts, options, progress

    def measure(self, name: str, first: ModelSpec, rivals: Mapping[str, ModelSpec]) -> Difference:
        """Measure what the folder lacks. A rival that can't be found is refused before any model loads."""
        # Slow to import, so whatever can be refused without them has been.
        from kdps.models.lineup import rival_tokenizers
        from kdps.models.opening import release_memory

        entries = [(each.model, each.settings) for each in (first, *rivals.values())]
        tokenizers = rival_tokenizers(entries[0], entries[1:])
        own, odds = self._first(name, first, self._was_interrupted(rivals))
        # Every rival is read as the first model is, whatever kdps would choose for it alone.
        reading = {each: getattr(own.greedy.settings, each) for each in _READING}
        reading["answer"] = first.settings.answer or reading["answer"]  # A run has only a function's name.
        others = []
        for (rival_name, rival), tokenizer in zip(rivals.items(), tokenizers, strict=True):
            release_memory()
            settings = rival.settings.changed(role="rival", tokenizer=tokenizer, **reading)
            others.append(self._rival(rival_name, rival.with_settings(settings), self._sources(rival)))
        release_memory()
        return Difference(own, odds, others, self._options)

    def _first(self, name: str, model: ModelSpec, is_resumed: bool) -> tuple[ModelRuns, Run | None]:
        sources = self._sources(model)
        model = self._loaded(name, model)
        greedy = self._run(FIRST, model, sources, is_resumed)
        if not self._options.with_odds:
            return ModelRuns(name, greedy, None), None
        odds = self._run("odds/first", self._sampled(model), sources, is_resumed)
        self._progress.announce(f"{name}, with another seed for the noise floor")
        noise = self._run("odds/noise", self._sampled(model, next_seed=True), sources, is_resumed)
        return ModelRuns(name, greedy, noise), odds

    def _rival(self, name: str, model: ModelSpec, sources: str | None) -> ModelRuns:
        model, folder = self._loaded(name, model), _folder_of(name)
        greedy = self._run(f"rivals/{folder}", model, sources)
        odds = self._run(f"odds/{folder}", self._sampled(model), sources) if self._options.with_odds else None
        return ModelRuns(name, greedy, odds)

    def _sampled(self, model: ModelSpec, *, next_seed: bool = False) -> ModelSpec:
        """The model with the settings of `kdps answers`."""
        odds = {name: getattr(self._options, name) for name in Odds.model_fields}
        odds["seed"] += next_seed
        odds["width"] = odds["width"] or USUAL_WIDTH
        return model.with_settings(model.settings.converted(AnswersOptions, **odds))

    def _sources(self, model: ModelSpec) -> str | None:
        return None if self._options.out is None else model.sources()

    def _was_interrupted(self, rivals: Iterable[str]) -> bool:
        """Whether a run that rests on the first model's was left unfinished."""
        folders = list(map(_folder_of, rivals))
        names = [f"rivals/{folder}" for folder in folders]
        if self._options.with_odds:
            names += [f"odds/{folder}" for folder in ("first", "noise", *folders)]
        return any(_is_begun(self._out / name) and not _is_finished(self._out / name) for name in names)

    def _loaded(self, name: str, model: ModelSpec) -> ModelSpec:
        """The model, loaded now if that spares its runs a load each."""
        self._progress.announce(name)
        is_shared = self._options.with_odds and not model.settings.on_ray
        return replace(model, model=model.checked(self._progress.notify)) if is_shared else model

    def _run(self, name: str, model: ModelSpec, sources: str | None, is_resumed: bool = False) -> Run:
        first, folder = self._out / FIRST, self._out / name
        anew = _is_begun(folder) and not _may_reuse(folder, sources, is_resumed)
        if anew and not sources:
            self._progress.notify(
                f"More than files on disk decides the results in {folder}, so they are measured again."
            )
        measure_into(
            folder,
            self._prompts,
            model.with_settings(model.settings.changed(kept=str(first.resolve() / "kept"))),
            self._progress,
            resumable=self._options.out is not None,
            follows=None if name == FIRST else datetime.fromisoformat(_manifest(first).created),
            sources=sources,
            anew=anew,
        )
        return Run(folder, type(model.settings))


def _may_reuse(folder: Path, sources: str | None, is_resumed: bool) -> bool:
    """Whether the same files decided the run's results. Where files don't tell, only an interrupted one goes on."""
    before = _manifest(folder).sources
    if sources and before:
        return sources == before
    return is_resumed or not _is_finished(folder)


def _manifest(folder: Path) -> Manifest:
    return Manifest.read(folder, AnswersOptions if question_in(folder) == "answers" else GreedyRun)


def _is_begun(folder: Path) -> bool:
    return (folder / MANIFEST).exists()


def _is_finished(folder: Path) -> bool:
    manifest = _manifest(folder)
    try:
        return len(RunReader(folder, manifest, Result)) == manifest.prompt_count
    except KdpsError:  # A file is damaged, and what it held can't be told.
        return True


def _folder_of(rival: str) -> str:
    letters = re.sub("[^A-Za-z0-9]+", "-", rival)[-48:].strip("-")
    return f"{letters}-{hashlib.sha256(rival.encode()).hexdigest()[:6]}"
