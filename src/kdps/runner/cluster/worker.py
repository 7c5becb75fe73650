"""What runs on Ray's workers."""

import pickle
import time
from dataclasses import dataclass, field
from functools import cached_property

import pyarrow as pa
import ray
from ray.actor import ActorHandle

from kdps.errors import KdpsError, PromptError
from kdps.models.engine import Engine
from kdps.runner.spec import RunSpec
from kdps.sources.interface import Finished, Work
from kdps.sources.tree.kept import prefix_of
from kdps.sources.tree.source import Tree
from kdps.store.manifest import Manifest
from kdps.store.reply_store import Entries, ReplyStore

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
    entries: list[Entries] = field(default_factory=list)  # For the driver's store, of the finished prompts.
    notices: list[str] = field(default_factory=list)
    refusal: KdpsError | None = None  # Ends the run.


def examine(spec: RunSpec) -> tuple[Manifest | None, Report]:
    """Load the model once on its own, so that the driver needn't hold it to know the run."""
    report = Report()
    try:
        return spec.engine(report.notices.append)[1], report
    except KdpsError as error:
        return None, Report(refusal=error)


class Worker:
    """Keeps one engine for all the blocks that it is given."""

    def __init__(self, spec: RunSpec, manifest: Manifest, ledger: ActorHandle) -> None:
        self._spec = spec
        self._manifest = manifest
        self._scope = spec.scope_for(manifest)
        self._ledger = ledger
        self._report = Report()
        self._reported = time.monotonic()

    def __call__(self, row: pa.Table) -> pa.Table:
        """A block has its work, and what the store has for that, if the question keeps replies."""
        work, entries = pickle.loads(row["block"][0].as_py())
        self._block = work[0].number
        done = set(ray.get(self._ledger.done.remote(self._block)))
        store = None if entries is None else ReplyStore(None)
        if store:
            for each in entries:
                store.add(each)
        try:
            tree = Tree(self._engine, store, self._scope)
            tree.prepare(self._manifest.settings, ())
            self._measure_block(tree, [each for each in work if each.number not in done])
        except KdpsError as error:
            self._report.refusal = error
        self._send(last=True)
        return pa.table({"index": [self._block]})

    @cached_property
    def _engine(self) -> Engine:
        """The engine, opened on first use: in `__init__`, Ray would answer a death by trying again forever."""
        if self._attempt("load", self._block) >= DEATHS:
            raise KdpsError(DIED_LOADING)
        engine, manifest = self._spec.engine(lambda notice: self._report.notices.append(notice))
        if manifest.fingerprint != self._manifest.fingerprint:
            raise KdpsError(
                f"The copies of {manifest.model} differ between the cluster's machines. "
                "Give every machine the same files and libraries, or pin --revision."
            )
        self._end("load", self._block)
        return engine

    def _measure_block(self, tree: Tree, work: list[Work]) -> None:
        if self._attempt("block", self._block) < DEATHS:
            self._measure(tree, work)
        else:
            for each in work:
                if self._attempt("prompt", each.number):
                    self._report.finished.append(Finished(each.number, PromptError(_DIED_ON_PROMPT)))
                else:
                    self._measure(tree, [each])
                self._send()
                self._end("prompt", each.number)
        self._end("block", self._block)

    def _measure(self, tree: Tree, work: list[Work]) -> None:
        prompts = {each.number: each.prompt for each in work}
        for nodes, finished in tree.run(work):
            self._report.nodes += nodes
            self._report.finished += finished
            if tree.store:
                prefixes = (prefix_of(self._scope, prompts[each.number]) for each in finished)
                self._report.entries += map(tree.store.entries, prefixes)
            if time.monotonic() - self._reported >= REPORT_EVERY:
                self._send()

    def _send(self, *, last: bool = False) -> None:
        report = self._report
        self._report = Report()
        self._reported = time.monotonic()
        indices = [each.number for each in report.finished]
        ray.get(self._ledger.report.remote(self._block, indices, pickle.dumps(report), last))

    def _attempt(self, *what: object) -> int:
        return int(ray.get(self._ledger.attempt.remote(what)))

    def _end(self, *what: object) -> None:
        ray.get(self._ledger.end.remote(what))
