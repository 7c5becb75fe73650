"""Runs a job for each prompt that still needs one, and stores the results."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from kdps.errors import PromptError
from kdps.measure.choices import plan_choices
from kdps.measure.context import Context, Plan
from kdps.measure.observer import Observer
from kdps.measure.responses import plan_responses
from kdps.measure.trace import plan_trace
from kdps.models.causal import CausalEngine
from kdps.models.engine import Engine
from kdps.models.interface import Tokens
from kdps.search.scheduler import run_searches
from kdps.search.tasks import Job
from kdps.store.records import Prompt, Result
from kdps.store.writer import RunWriter

Tag = TypeVar("Tag")

_NAN = Result(
    index=0, status="error", error="The model gave NaN logits for this prompt. Try --dtype float32."
)


def run_jobs(engine: Engine, prompts: Sequence[Prompt], writer: RunWriter, observer: Observer) -> None:
    settings, stored = engine.settings, writer.stored(observer.notify)
    equal: dict[str, list[int]] = defaultdict(list)  # Equal prompts are computed once.
    for index, prompt in enumerate(prompts):
        if is_due(stored.get(index), settings.budget):
            equal[prompt.identity(settings.columns)].append(index)
    observer.begin(len(prompts), len(prompts) - sum(map(len, equal.values())))
    work = ((indices, prompts[indices[0]]) for indices in equal.values())
    for nodes, finished in results_of(Context(engine), work, engine.encode):
        for indices, result, embedding in finished:
            for each in (replace(result, index=index) for index in indices):
                if not (each.error and each == stored.get(each.index)):
                    writer.add(each, embedding)
        writer.save_if_due()
        observer.advance(sum(len(indices) for indices, _, _ in finished), nodes)


def results_of(
    context: Context, work: Iterable[tuple[Tag, Prompt]], encode: Callable[[Prompt, int], Tokens]
) -> Iterator[tuple[int, list[tuple[Tag, Result, NDArray[np.float32] | None]]]]:
    """After each batch, how many nodes it expanded, and the new results with their prompts' embeddings."""
    finished: list[tuple[Tag, Result, NDArray[np.float32] | None]] = []

    def planned() -> Iterator[tuple[tuple[Tag, Plan], Tokens]]:
        for tag, prompt in work:
            try:
                plan = _plan(context, prompt)
                yield (tag, plan), encode(prompt, plan.length)
            except PromptError as error:
                finished.append((tag, Result(index=0, status="error", error=str(error)), None))

    for nodes, jobs in run_searches(
        context.engine.model, planned(), lambda tag, p: Job(p, tag[1].stages(p)), lambda tag: tag[1].reserve
    ):
        finished += (
            (tag, job.result or _NAN, None if job.failed else job.prompt.embedding) for (tag, _), job in jobs
        )
        yield nodes, finished
        finished = []
    yield 0, finished


def is_due(result: Result | None, budget: int) -> bool:
    if result is None or result.status == "error":
        return True
    unproven = result.status == "bounded" or result.margin_proven is False
    return unproven and result.budget is not None and result.budget < budget


def _plan(context: Context, prompt: Prompt) -> Plan:
    if isinstance(engine := context.engine, CausalEngine):
        if context.settings.level == "token":
            return plan_trace(context, engine, prompt)
        if context.settings.choices:
            return plan_choices(context, engine, prompt)
    return plan_responses(context, prompt)
