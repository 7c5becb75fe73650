"""Runs a job for each prompt that still needs one, and stores the results."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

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

_NAN = Result(
    index=0, status="error", error="The model gave NaN logits for this prompt. Try --dtype float32."
)


def run_jobs(engine: Engine, prompts: Sequence[Prompt], writer: RunWriter, observer: Observer) -> None:
    settings, stored = engine.settings, writer.stored(observer.notify)
    equal: dict[str, list[int]] = defaultdict(list)  # Equal prompts are computed once.
    for index, prompt in enumerate(prompts):
        if _is_due(stored.get(index), settings.budget):
            equal[prompt.identity(settings.columns)].append(index)
    observer.begin(len(prompts), len(prompts) - sum(map(len, equal.values())))
    context = Context(engine)

    def planned() -> Iterator[tuple[tuple[list[int], Plan], Tokens]]:
        for indices in equal.values():
            try:
                plan = _plan(context, prompts[indices[0]])
                yield (indices, plan), engine.encode(prompts[indices[0]], plan.length)
            except PromptError as error:
                for index in indices:
                    if stored.get(index) != (failed := Result(index=index, status="error", error=str(error))):
                        writer.add(failed, None)
                observer.advance(len(indices), 0)

    for nodes, finished in run_searches(
        engine.model,
        planned(),
        lambda tag, prompt: Job(prompt, tag[1].stages(prompt)),
        lambda tag: tag[1].reserve,
    ):
        for (indices, _), job in finished:
            for index in indices:
                writer.add(
                    replace(job.result or _NAN, index=index), None if job.failed else job.prompt.embedding
                )
        writer.save_if_due()
        observer.advance(sum(len(indices) for (indices, _), _ in finished), nodes)


def _is_due(result: Result | None, budget: int) -> bool:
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
