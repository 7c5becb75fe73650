"""Runs the versions of `kdps diff`, with one model in memory at a time, each into runs of its own."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path

from kdps.errors import KdpsError
from kdps.models.endpoint.chat import WITNESSES
from kdps.models.engine import CheckedModel
from kdps.options.groups import Sampling
from kdps.options.rule import LEAK_RULE
from kdps.options.settings import Settings
from kdps.questions.answers.options import AnswersOptions
from kdps.questions.diff.change.comparing import Side, measured_change
from kdps.questions.diff.change.work import Work
from kdps.questions.diff.options import FIRST_REPLY, WORK, ChangeRun, GreedyRun
from kdps.questions.diff.outcome import Difference, ModelRuns
from kdps.questions.diff.question import first_reply
from kdps.questions.diff.result import DiffResult
from kdps.questions.diff.spending import UNFINISHED, Spending
from kdps.questions.diff.versions import Version, check_distinct, odds_options, with_tokenizers
from kdps.report.progress import ProgressBar
from kdps.report.run import Run
from kdps.runner.endpoint.pipeline import measure_at_endpoint, try_endpoint
from kdps.runner.pipeline import measure_into
from kdps.runner.spec import ModelSpec
from kdps.store.files import check_owned
from kdps.store.manifest import MANIFEST, EndpointFacts, Manifest, digest_of, question_in
from kdps.store.prompt_table import PromptTable
from kdps.store.reader import RunReader
from kdps.store.records import Prompt, Result, digest

FIRST = "first"
_READING = ("answer", "answer_reason", "choices")
_KINDS: dict[str, type[Settings]] = {kind.command: kind for kind in (GreedyRun, AnswersOptions, ChangeRun)}


class DiffFolder:
    """The --out of one comparison."""

    def __init__(self, out: Path, first: Version, rivals: Sequence[Version], progress: ProgressBar) -> None:
        if not (out / UNFINISHED).is_file():
            check_owned(out, FIRST, "diff")
        self._has_endpoint = any(each.spec.endpoint for each in (first, *rivals))
        self._out, self._first, self._rivals, self._progress = out, first, rivals, progress
        self._options = first.options
        self._loaded: tuple[tuple[object, ...], CheckedModel] | None = None
        self._sources: list[tuple[tuple[object, ...], str | None]] = []
        self._facts: dict[object, EndpointFacts | None] = {}  # Of each endpoint, after its latest run.
        self._is_resumed = self._was_interrupted()

    @contextmanager
    def measured(self) -> Iterator[Difference]:
        """Measure what the folder lacks. The comparison stays unfinished until the context, for its report, ends.

        A rival that can't be found is refused before any model loads.
        """
        rivals = with_tokenizers(self._first, self._rivals)
        spending = Spending(self._out, [self._first, *rivals])
        with spending.told(self._progress.notify):
            found, others = self._compare(rivals)
        yield found
        spending.end(
            is_complete=not any(each["failed"] for each in found.summary["comparisons"]),
            is_decided=not any(each.change and each.change.found.budget for each in others),
        )

    def _compare(self, rivals: Sequence[Version]) -> tuple[Difference, list[ModelRuns]]:
        self._try_endpoints([self._first, *rivals])
        check_distinct([self._first, *rivals])
        own, odds = self._first_runs()
        first = self._side(self._first, own.greedy, "first")
        # The first model is still loaded.
        in_turn = sorted(
            rivals, key=lambda rival: not (rival.changes and rival.weights == self._first.weights)
        )
        others = {rival.name: self._rival_runs(rival, own.greedy, first) for rival in in_turn}
        self._unload()
        own, *in_order = (
            each._replace(endpoint=self._facts.get(each.version.spec.endpoint))
            for each in (own, *(others[rival.name] for rival in rivals))
        )
        return Difference(own, odds, in_order, self._options), in_order

    def _try_endpoints(self, versions: Sequence[Version]) -> None:
        """Find out under every version what its endpoint does, since one alone may always give the same reply."""
        for version in versions:
            if version.spec.endpoint:
                spec = self._sampled(version).spec if self._options.is_sampled else version.spec
                try_endpoint(
                    self._out, version.rows, version.spec.endpoint, spec.settings, self._progress.notify
                )

    def _first_runs(self) -> tuple[ModelRuns, Run | None]:
        first = self._first
        self._progress.announce(first.name)
        greedy = self._run(FIRST, first, is_resumed=self._is_resumed)
        if not self._options.with_moves:
            return ModelRuns(first, greedy), None
        odds = self._run("odds/first", self._sampled(first), is_resumed=self._is_resumed)
        if odds.settings.rule == LEAK_RULE:  # Each leak has an interval, which says more than a noise floor.
            return ModelRuns(first, greedy), odds
        self._progress.announce(f"{first.name}, with another seed for the noise floor")
        noise = self._run("odds/noise", self._sampled(first, next_seed=True), is_resumed=self._is_resumed)
        return ModelRuns(first, greedy, noise), odds

    def _rival_runs(self, rival: Version, first_run: Run, first: Side | None) -> ModelRuns:
        self._progress.announce(rival.name)
        folder, rival = _folder_of(rival), self._read_as(rival, first_run)
        rows = rival.rows
        as_text = bool(self._first.spec.endpoint or rival.spec.endpoint)
        if rival.changes or as_text:
            read = partial(
                first_reply, first_run.settings.changed(answer=rival.spec.settings.answer), as_text=as_text
            )
            replies = map(read, first_run.prompts, first_run.results_as(DiffResult))
            rows = _with_column(zip(rows, replies, strict=True), FIRST_REPLY)
        greedy = self._run(f"rivals/{folder}", replace(rival.changed(role="rival"), rows=rows))
        odds = self._run(f"odds/{folder}", self._sampled(rival)) if self._options.with_moves else None
        own = self._side(rival, greedy, folder)
        change = first and own and measured_change(first, own, self._options, self._progress)
        return ModelRuns(rival, greedy, odds, change)

    def _read_as(self, version: Version, run: Run) -> Version:
        """Every version is read as the first is, whatever kdps would choose for it alone."""
        reading = {each: getattr(run.settings, each) for each in _READING}
        reading["answer"] = (
            self._first.spec.settings.answer or reading["answer"]
        )  # A run has only a function's name.
        return version.changed(**reading)

    def _side(self, version: Version, greedy: Run, folder: str) -> Side | None:
        """The version's part in measuring the change in accuracy, if that is asked for."""
        if not self._options.with_change:
            return None
        version = self._read_as(version, greedy)
        sampling = {name: getattr(version.options, name) for name in Sampling.model_fields}
        settings = version.spec.settings.converted(ChangeRun, **sampling, target_as=greedy.settings.target_as)
        stepping = replace(version, spec=version.spec.with_settings(settings))

        def step(work: Mapping[int, Work]) -> Run:
            rows = _with_column(zip(version.rows.take(list(work)), work.values(), strict=True), WORK)
            # A step's name stands for all that it was asked, so any command that asks the same finds it.
            asked = digest_of([settings.stored_values(), digest(rows, rows.column_names)])
            name = f"change/{folder}/{asked[:12]}"
            return self._run(
                name, replace(stepping, rows=rows), is_resumed=self._is_resumed, dtype=greedy.settings.dtype
            )

        with self._progress.hidden():  # A step without work shows the sampler, wherever the model runs.
            shown = range(min(len(version.rows), WITNESSES) if version.spec.endpoint else 1)
            return Side(version, greedy, step({at: Work() for at in shown}).manifest, step)

    def _run(self, name: str, version: Version, *, is_resumed: bool = False, dtype: str = "auto") -> Run:
        """A model that has to be loaded again gets the `dtype` that it had."""
        first, folder, spec = self._out / FIRST, self._out / name, version.spec
        follows = None if name == FIRST else datetime.fromisoformat(_manifest(first).created)
        if spec.endpoint:
            measure_at_endpoint(
                folder,
                version.rows,
                spec.endpoint,
                spec.settings,
                self._progress,
                shared=self._out,
                follows=follows,
            )
            run = Run(folder, type(spec.settings))
            self._facts[spec.endpoint] = run.manifest.endpoint
            return run
        sources = self._sources_of(version)
        anew = _is_begun(folder) and not _may_reuse(folder, sources, is_resumed)
        if anew and not sources:
            self._progress.notify(
                f"More than files on disk decides the results of {version.name}, so they are measured again."
            )
        model = self._load(version, dtype)
        measure_into(
            folder,
            version.rows,
            model.with_settings(model.settings.changed(kept=str(first.resolve() / "kept"))),
            self._progress,
            resumable=self._options.out is not None or self._options.with_change,
            follows=follows,
            sources=sources,
            anew=anew,
        )
        return Run(folder, type(model.settings))

    def _sampled(self, version: Version, *, next_seed: bool = False) -> Version:
        settings = odds_options(version, at_endpoint=self._has_endpoint, next_seed=next_seed)
        return replace(version, spec=version.spec.with_settings(settings))

    def _load(self, version: Version, dtype: str) -> ModelSpec:
        """The version's model, loaded now if that spares several runs a load each."""
        spec, weights = version.spec, version.weights
        if self._loaded and self._loaded[0] != weights:
            self._loaded = None
        if self._loaded is None:
            self._unload()
            if isinstance(spec.model, str | Path) and not spec.settings.server and dtype != "auto":
                spec = spec.with_settings(spec.settings.changed(dtype=dtype))
            sharing = [each for each in (self._first, *self._rivals) if each.spec.model == spec.model]
            if spec.settings.on_ray or not (self._options.is_sampled or len(sharing) > 1):
                return spec
            self._loaded = weights, spec.checked(self._progress.notify)
        return replace(spec, model=self._loaded[1])

    def _unload(self) -> None:
        if all(each.spec.endpoint for each in (self._first, *self._rivals)):
            return
        from kdps.models.opening import release_memory

        self._loaded = None
        release_memory()

    def _sources_of(self, version: Version) -> str | None:
        if self._options.out is None:
            return None
        if not any(weights == version.weights for weights, _ in self._sources):
            self._sources.append((version.weights, version.spec.sources()))
        return next(sources for weights, sources in self._sources if weights == version.weights)

    def _was_interrupted(self) -> bool:
        """Whether a run that rests on the first model's was left unfinished."""
        folders = list(map(_folder_of, self._rivals))
        runs = [self._out / "rivals" / folder for folder in folders]
        if self._options.with_moves:
            runs += [self._out / "odds" / folder for folder in ("first", "noise", *folders)]
        if self._options.with_change:
            runs += [
                run for folder in ("first", *folders) for run in (self._out / "change" / folder).glob("*")
            ]
        return any(_is_begun(run) and not _is_finished(run) for run in runs)


def _with_column(cells: Iterable[tuple[Prompt, object]], name: str) -> PromptTable:
    return PromptTable.of(replace(row, columns={**row.columns, name: cell}) for row, cell in cells)


def _may_reuse(folder: Path, sources: str | None, is_resumed: bool) -> bool:
    """Whether the same files decided the run's results. Where files don't tell, only an interrupted one goes on."""
    before = _manifest(folder).sources
    if sources and before:
        return sources == before
    return is_resumed or not _is_finished(folder)


def _manifest(folder: Path) -> Manifest:
    return Manifest.read(folder, _KINDS.get(question_in(folder), GreedyRun))


def _is_begun(folder: Path) -> bool:
    return (folder / MANIFEST).exists()


def _is_finished(folder: Path) -> bool:
    manifest = _manifest(folder)
    try:
        return len(RunReader(folder, manifest, Result)) == manifest.prompt_count
    except KdpsError:  # A file is damaged, and what it held can't be told.
        return True


def _folder_of(rival: Version) -> str:
    """An edited file keeps its name, so a changed option's text counts too."""
    letters = re.sub("[^A-Za-z0-9]+", "-", rival.name)[-48:].strip("-")
    content = digest_of([rival.changes, digest(rival.rows, rival.rows.column_names)]) if rival.changes else ""
    return f"{letters}-{hashlib.sha256((rival.name + content).encode()).hexdigest()[:6]}"
