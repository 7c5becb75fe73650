"""What runs on Ray's workers."""

import pickle
import time
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

import pyarrow as pa
import ray
from ray.actor import ActorHandle

from kdps.errors import KdpsError
from kdps.runner.backlog import Finished, Work
from kdps.runner.jobs import LocalRunner
from kdps.runner.spec import RunSpec
from kdps.store.manifest import Manifest
from kdps.store.prompt_table import PromptTable

REPORT_EVERY = 0.5  # Seconds.
# After this many, a block's prompts are run one at a time, so that the next death has one suspect.
DEATHS = 2
DIED_LOADING = (
    "A worker died while it loaded the model, probably for lack of memory. "
    "Use fewer --workers or a smaller --dtype."
)

_DIED_ON_PROMPT = (
    "The worker died on this prompt, also when it ran alone. Shorten it, or lower --memory or --batch-size."
)


@dataclass
class Report:
    """What a worker has to tell since its last report."""

    nodes: int = 0
    finished: list[Finished] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    refusal: KdpsError | None = None  # Ends the run.


def examine(spec: RunSpec) -> tuple[Manifest | None, Report]:
    """Load the model once on its own, so that the driver needn't hold it to know the run."""
    report = Report()
    try:
        return spec.open(report.notices.append)[1], report
    except KdpsError as error:
        return None, Report(refusal=error)


class Worker:
    """Keeps one engine for all the blocks that it is given."""

    def __init__(self, spec: RunSpec, manifest: Manifest, ledger: ActorHandle) -> None:
        self._spec, self._manifest, self._ledger = spec, manifest, ledger
        self._report, self._reported = Report(), time.monotonic()

    def __call__(self, row: pa.Table) -> pa.Table:
        table, earlier = pickle.loads(row["block"][0].as_py())
        indices = table["index"].to_pylist()
        self._block = indices[0]
        done = set(ray.get(self._ledger.done.remote(self._block)))
        prompts = (
            replace(prompt, earlier=own) for prompt, own in zip(PromptTable(table), earlier, strict=True)
        )
        work = [job for job in zip(indices, prompts, strict=True) if job[0] not in done]
        try:
            self._measure_block(self._runner, work)
        except KdpsError as error:
            self._report.refusal = error
        self._send(last=True)
        return table.select(["index"])[:1]

    @cached_property
    def _runner(self) -> LocalRunner:
        """The engine, opened on first use: in `__init__`, Ray would answer a death by trying again forever."""
        if self._attempt("load", self._block) >= DEATHS:
            raise KdpsError(DIED_LOADING)
        engine, manifest = self._spec.open(lambda notice: self._report.notices.append(notice))
        if manifest.fingerprint != self._manifest.fingerprint:
            raise KdpsError(
                f"The copies of {manifest.model} differ between the cluster's machines. "
                "Give every machine the same files and libraries, or pin --revision."
            )
        self._end("load", self._block)
        return LocalRunner(engine, self._manifest)

    def _measure_block(self, runner: LocalRunner, work: list[Work]) -> None:
        if self._attempt("block", self._block) < DEATHS:
            self._measure(runner, work)
        else:
            for index, prompt in work:
                if self._attempt("prompt", index):
                    self._report.finished.append((index, runner.question.failure(_DIED_ON_PROMPT), None))
                else:
                    self._measure(runner, [(index, prompt)])
                self._send()
                self._end("prompt", index)
        self._end("block", self._block)

    def _measure(self, runner: LocalRunner, work: Iterable[Work]) -> None:
        for nodes, finished in runner.measure(work):
            self._report.nodes += nodes
            self._report.finished += finished
            if time.monotonic() - self._reported >= REPORT_EVERY:
                self._send()

    def _send(self, *, last: bool = False) -> None:
        report, self._report, self._reported = self._report, Report(), time.monotonic()
        indices = [index for index, _, _ in report.finished]
        ray.get(self._ledger.report.remote(self._block, indices, pickle.dumps(report), last))

    def _attempt(self, *what: object) -> int:
        return int(ray.get(self._ledger.attempt.remote(what)))

    def _end(self, *what: object) -> None:
        ray.get(self._ledger.end.remote(what))
