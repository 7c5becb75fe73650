"""Runs a job for each prompt on an engine in this process."""

from collections.abc import Generator, Iterable, Iterator, Mapping

from kdps.errors import PromptError
from kdps.models.engine import Engine
from kdps.models.prefixes import Tokens
from kdps.questions.question import NAN_LOGITS, Plan
from kdps.questions.registry import question_of
from kdps.questions.results import response_rules
from kdps.runner.backlog import Finished, Step, Work
from kdps.search.scheduler import run_searches
from kdps.search.tasks import Job
from kdps.store.manifest import Manifest
from kdps.store.records import Prompt


class LocalRunner:
    """Asks an engine the run's question about prompts."""

    def __init__(self, engine: Engine, manifest: Manifest) -> None:
        self.engine, self.manifest = engine, manifest
        self.question = question_of(manifest)
        self._rules = response_rules(engine)

    def planned(self, prompt: Prompt) -> tuple[Plan, Tokens]:
        """The prompt's plan, and the tokens that it starts from."""
        plan = self.question.plan(self.engine, self._rules, prompt)
        checked = self.engine.encode(prompt, plan.length)
        return plan, plan.tokens or checked

    def measure(
        self, work: Iterable[Work], blends: Mapping[int, Tokens] | None = None
    ) -> Generator[Step, None, None]:
        """Yield a step after each batch. `blends` has, by index, tokens that stand in for a prompt's own."""
        finished: list[Finished] = []

        def planned() -> Iterator[tuple[tuple[int, Plan], Tokens]]:
            for index, prompt in work:
                try:
                    plan, tokens = self.planned(prompt)
                    yield (index, plan), (blends or {}).get(index, tokens)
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
                    job.result or self.question.failure(NAN_LOGITS),
                    None if job.failed else job.prompt.embedding,
                )
                for (index, _), job in jobs
            )
            yield nodes, finished
            finished = []
        yield 0, finished
