"""The driver's side: it hands the work to Ray Data, and takes results as they come."""

import logging
import pickle
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from operator import length_hint
from pathlib import Path
from threading import Thread
from typing import TypeVar

import pyarrow as pa
import ray
import ray.cloudpickle
import ray.data
from ray.actor import ActorHandle
from ray.exceptions import OutOfMemoryError, RayError, WorkerCrashedError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from kdps.errors import KdpsError, LoadError, Notify
from kdps.runner.cluster.ledger import Ledger
from kdps.runner.cluster.resources import share_out
from kdps.runner.cluster.worker import DIED_LOADING, Report, Worker, examine
from kdps.runner.question import question_of
from kdps.runner.spec import RunSpec
from kdps.sources.interface import Step, Work
from kdps.sources.tree.kept import prefix_of
from kdps.store.reply_store import ReplyStore

T = TypeVar("T")

LARGEST_BLOCK = 2048
SMALLEST_BLOCK = 4


class Cluster:
    """Measures on the workers of a running Ray. `manifest` describes the model as a worker finds it."""

    def __init__(self, spec: RunSpec, store: ReplyStore, notify: Notify) -> None:
        self._notify = notify
        self._told: set[str] = set()
        machines = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        self._workers, self._resources = share_out(machines, spec.settings)
        self._spec = replace(
            spec,
            model=_absolute(spec.model),
            settings=spec.settings.changed(tokenizer=_absolute(spec.settings.tokenizer)),
        )
        free = ray.available_resources()
        if any(free.get(kind, 0) < self._resources[f"num_{kind.lower()}s"] for kind in ("CPU", "GPU")):
            notify("The cluster is busy. The run starts when a worker's share is free.")
        with _explained():
            task = ray.remote(max_calls=1, max_retries=0, **self._resources)(examine)
            try:
                manifest, report = ray.get(task.remote(self._spec))
            except (WorkerCrashedError, OutOfMemoryError) as error:
                raise KdpsError(DIED_LOADING) from error
        self._hear(report)
        self.manifest = (
            replace(manifest, model=str(spec.model)) if Path(str(spec.model)).exists() else manifest
        )
        self._spec = self._spec.with_settings(self._spec.settings.changed(dtype=manifest.settings.dtype))
        self._store = store if question_of(manifest).keeps_replies else None

    def facts(self) -> None:
        return None

    def run(self, work: Iterable[Work]) -> Generator[Step, None, None]:
        """The work must know its length."""
        if not length_hint(work):
            return
        # On the driver's machine, so that it lasts as long as the run.
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        ledger: ActorHandle = ray.remote(num_cpus=0, scheduling_strategy=here)(Ledger).remote()
        with _explained():
            dataset = self._dataset(work, ledger)
            ended = _in_background(lambda: deque(dataset.iter_internal_ref_bundles(), maxlen=0))
            try:
                while True:
                    was_over = ended.done()
                    reports = ray.get(ledger.take.remote())
                    for report in map(pickle.loads, reports):
                        self._keep(report)
                        yield report.nodes, report.finished
                        self._hear(report)
                    if was_over and not reports:
                        ended.result()
                        return
            finally:
                ray.kill(ledger)  # Which also stops the workers, at their next report.
                _stop(dataset, ended)

    def _dataset(self, work: Iterable[Work], ledger: ActorHandle) -> ray.data.Dataset:
        blocks = list(map(self._block, _chunks(work, self._workers)))
        dataset = ray.data.from_blocks(blocks)
        dataset.context.enable_progress_bars = False
        dataset.context.print_on_execution_start = False
        return dataset.map_batches(
            Worker,
            fn_constructor_args=(self._spec, self.manifest, ledger),
            # A block that waits in one worker's queue can't go to another that is idle.
            compute=ray.data.ActorPoolStrategy(
                size=min(self._workers, len(blocks)), max_tasks_in_flight_per_actor=1
            ),
            batch_size=1,  # Ray Data wants a size wherever there are GPUs, so each block is one row.
            batch_format="pyarrow",
            **self._resources,
        )

    def _block(self, work: list[Work]) -> pa.Table:
        entries = None
        if self._store:
            scope = self._spec.scope_for(self.manifest)
            entries = [self._store.entries(prefix_of(scope, each.prompt)) for each in work]
        return pa.table({"block": pa.array([ray.cloudpickle.dumps((work, entries))], pa.large_binary())})

    def _keep(self, report: Report) -> None:
        if self._store:
            for entries in report.entries:
                self._store.add(entries)

    def _hear(self, report: Report) -> None:
        if report.refusal:
            if isinstance(report.refusal, LoadError) and len(ray.nodes()) > 1:
                raise LoadError(f"{report.refusal} A model's folder must be on every machine, at one path.")
            raise report.refusal
        for notice in report.notices:
            if notice not in self._told:
                self._told.add(notice)
                self._notify(notice)


def _chunks(work: Iterable[Work], workers: int) -> Iterator[list[Work]]:
    """The work in blocks: large at first, which fills the batches, and then small, so that all finish together."""
    left = length_hint(work)
    remaining = iter(work)
    smallest = min(SMALLEST_BLOCK, max(left // workers, 1))
    while chunk := list(islice(remaining, min(max(left // (2 * workers), smallest), LARGEST_BLOCK))):
        yield chunk
        left -= len(chunk)


def _absolute(name: T) -> T | str:
    """A folder's or file's whole path, since a worker has another working directory. Anything else stays as it is."""
    return str(Path(name).resolve()) if isinstance(name, str | Path) and Path(name).exists() else name


def _stop(dataset: ray.data.Dataset, ended: Future[object]) -> None:
    """Cancel the execution, which would start another Ray if it outlived this one. Ray has no public way."""
    for _ in range(100):
        executor = getattr(dataset, "_current_executor", None)
        if executor:
            executor.shutdown(force=True)
        if wait([ended], timeout=0.2).done:
            return


def _in_background(function: Callable[[], object]) -> Future[object]:
    """Call the function on a thread that, unlike an executor's, can't keep the program from ending."""
    future: Future[object] = Future()

    def run() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    Thread(target=run, daemon=True).start()
    return future


@contextmanager
def _explained() -> Iterator[None]:
    """Turn Ray's errors into one line, and leave its own account of them in its log files."""
    console = [h for h in logging.getLogger("ray.data").handlers if h.name == "console"]
    for handler in console:
        handler.addFilter(_silence)
    try:
        yield
    except RayError as error:
        cause = [line.strip() for line in str(error).splitlines() if line.strip()][-1]
        raise KdpsError(
            f"Ray failed ({cause[:200]}). Check that every machine is up and has this kdps installed. "
            "Finished prompts are saved, and the same command resumes."
        ) from error
    finally:
        for handler in console:
            handler.removeFilter(_silence)


def _silence(record: logging.LogRecord) -> bool:
    return False
