"""Runs a job for each prompt on an engine in this process."""

from collections.abc import Callable, Generator, Iterable, Iterator

from kdps.errors import PromptError
from kdps.models.interface import Tokens
from kdps.models.language import TextEngine
from kdps.questions.choices import plan_choices
from kdps.questions.responses import plan_responses
from kdps.questions.results import Context, Plan
from kdps.questions.trace import plan_trace
from kdps.runner.backlog import Finished, Step, Work
from kdps.search.scheduler import run_searches
from kdps.search.tasks import Job
from kdps.store.records import Prompt, Result

_NAN = Result(
    index=0, status="error", error="The model gave NaN logits for this prompt. Try --dtype float32."
)


def results_of(
    context: Context, work: Iterable[Work], encode: Callable[[Prompt, int], Tokens] | None = None
) -> Generator[Step, None, None]:
    """One step after each batch. `encode` stands in for the engine's."""
    finished: list[Finished] = []
    encode = encode or context.engine.encode

    def planned() -> Iterator[tuple[tuple[int, Plan], Tokens]]:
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


def _plan(context: Context, prompt: Prompt) -> Plan:
    if isinstance(engine := context.engine, TextEngine):
        if context.settings.level == "token":
            return plan_trace(context, engine, prompt)
        if context.settings.choices:
            return plan_choices(context, engine, prompt)
    return plan_responses(context, prompt)
