"""Runs a job for each prompt on an engine in this process."""

from collections.abc import Callable, Generator, Iterable, Iterator

from kdps.errors import PromptError
from kdps.models.engine import Engine
from kdps.models.interface import Tokens
from kdps.questions.question import Plan
from kdps.questions.registry import question_of
from kdps.questions.results import response_rules
from kdps.runner.backlog import Finished, Step, Work
from kdps.search.scheduler import run_searches
from kdps.search.tasks import Job
from kdps.store.manifest import Manifest
from kdps.store.records import Prompt

_NAN = "The model gave NaN logits for this prompt. Try --dtype float32."


class LocalRunner:
    """Asks an engine the run's question about prompts."""

    def __init__(self, engine: Engine, manifest: Manifest) -> None:
        self.engine, self.manifest = engine, manifest
        self.question = question_of(manifest)
        self._rules = response_rules(engine)

    def measure(
        self, work: Iterable[Work], encode: Callable[[Prompt, int], Tokens] | None = None
    ) -> Generator[Step, None, None]:
        """Yield a step after each batch. `encode` stands in for the engine's."""
        finished: list[Finished] = []
        encode = encode or self.engine.encode

        def planned() -> Iterator[tuple[tuple[int, Plan], Tokens]]:
            for index, prompt in work:
                try:
                    plan = self.question.plan(self.engine, self._rules, prompt)
                    yield (index, plan), encode(prompt, plan.length)
                except PromptError as error:
                    finished.append((index, self.question.failure(str(error)), None))

        steps = run_searches(
            self.engine.model,
            planned(),
            lambda tag, opened: Job(opened, tag[1].stages(opened)),
            lambda tag: tag[1].reserve,
        )
        for nodes, jobs in steps:
            finished += (
                (
                    index,
                    job.result or self.question.failure(_NAN),
                    None if job.failed else job.prompt.embedding,
                )
                for (index, _), job in jobs
            )
            yield nodes, finished
            finished = []
        yield 0, finished
