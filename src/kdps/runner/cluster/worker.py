"""What runs on Ray's workers."""

import pickle
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import ray

from kdps.errors import KdpsError
from kdps.runner.backlog import Finished, Work
from kdps.runner.spec import Recipe
from kdps.store.manifest import Manifest
from kdps.store.prompt_table import PromptTable
from kdps.store.records import Result

if TYPE_CHECKING:
    from kdps.questions.results import Context

REPORT_EVERY = 0.5  # Seconds.
DEATHS = (
    2  # After this many, a block's prompts are run one at a time, so that the next death has one suspect.
)
DIED_LOADING = (
    "A worker died while it loaded the model, probably for lack of memory. "
    "Use fewer --workers or a smaller --dtype."
)

_KILLER = Result(
    index=0,
    status="error",
    error="The worker died on this prompt, also when it ran alone. Shorten it, or lower --memory or --batch-size.",
)


@dataclass
class Report:
    nodes: int = 0
    finished: list[Finished] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    refusal: str | None = None  # Ends the run.


def examine(recipe: Recipe) -> tuple[Manifest | None, Report]:
    """Load the model once on its own, so that the driver needn't hold it to know the run."""
    report = Report()
    try:
        return recipe.build(report.notices.append)[1], report
    except KdpsError as error:
        return None, Report(refusal=str(error))


class Worker:
    """Keeps one engine for all the blocks that it is given."""

    def __init__(self, recipe: Recipe, manifest: Manifest, ledger: Any) -> None:
        self._recipe, self._manifest, self._ledger = recipe, manifest, ledger
        self._report, self._reported = Report(), time.monotonic()

    def __call__(self, table: pa.Table) -> pa.Table:
        indices = table["index"].to_pylist()
        self._block = indices[0]
        done = set(ray.get(self._ledger.done.remote(self._block)))
        work = [job for job in zip(indices, PromptTable(table), strict=True) if job[0] not in done]
        try:
            self._measure_block(self._context, work)
        except KdpsError as error:
            self._report.refusal = str(error)
        self._send(last=True)
        return table.select(["index"])[:1]

    @cached_property
    def _context(self) -> "Context":
        """Not made in `__init__`, where Ray would answer a death by trying again forever."""
        if self._attempt("load", self._block) >= DEATHS:
            raise KdpsError(DIED_LOADING)
        from kdps.questions.results import Context

        engine, manifest = self._recipe.build(lambda notice: self._report.notices.append(notice))
        if manifest.fingerprint != self._manifest.fingerprint:
            raise KdpsError(
                f"The copies of {manifest.model} differ between the cluster's machines. "
                "Give every machine the same files and libraries, or pin --revision."
            )
        self._end("load", self._block)
        return Context(engine)

    def _measure_block(self, context: "Context", work: list[Work]) -> None:
        if self._attempt("block", self._block) < DEATHS:
            self._measure(context, work)
        else:
            for index, prompt in work:
                if self._attempt("prompt", index):
                    self._report.finished.append((index, _KILLER, None))
                else:
                    self._measure(context, [(index, prompt)])
                self._send()
                self._end("prompt", index)
        self._end("block", self._block)

    def _measure(self, context: "Context", work: Iterable[Work]) -> None:
        from kdps.runner.jobs import results_of

        for nodes, finished in results_of(context, work):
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
