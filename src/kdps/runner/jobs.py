"""Runs a job for each prompt on an engine in this process."""

from collections.abc import Generator, Iterable, Iterator, Mapping
from dataclasses import replace

from kdps.errors import PromptError
from kdps.models.engine import Engine
from kdps.models.interface import OpenPrompt
from kdps.models.prefixes import Tokens
from kdps.runner.backlog import Finished, Step, Work
from kdps.runner.question import Plan, question_of
from kdps.runner.races import contest_of
from kdps.runner.thinking import Asking, after_thinking
from kdps.search.scheduler import run_searches
from kdps.search.tasks import Job, Stages
from kdps.store.manifest import Manifest
from kdps.store.records import Prompt, Result

SPARE_TOKENS = 64  # Of the context, for an edit that makes a prompt longer, or the closing of a thought.


class LocalRunner:
    """Asks an engine the run's question about prompts."""

    def __init__(self, engine: Engine, manifest: Manifest) -> None:
        self.engine, self.manifest = engine, manifest
        self.question = question_of(manifest)
        self._contest = contest_of(engine)

    def planned(self, prompt: Prompt) -> tuple[Plan, Tokens]:
        """The prompt's plan, and the tokens that it starts from."""
        plan, tokens = self._question_plan(prompt)
        if self.manifest.settings.thinking != "greedy":
            return plan, tokens

        def ask(with_thought: Prompt) -> Asking[Result]:
            going_on, start = self._question_plan(with_thought)
            return start, going_on.stages

        def stages(opened: OpenPrompt) -> Stages[Result]:
            try:
                result, thought = yield from after_thinking(self.engine, prompt, opened, plan.length, ask)
            except PromptError as error:
                return self.question.failure(str(error))
            text, tokens = self.engine.decode(thought.tokens), list(thought.tokens)
            return replace(result, thought=text, thought_tokens=tokens, thought_cut_off=thought.is_cut_off)

        reserve = plan.reserve + self.manifest.settings.max_thought_tokens // 2
        return replace(plan, stages=stages, reserve=reserve), self.engine.encode(prompt, plan.length)

    def _question_plan(self, prompt: Prompt) -> tuple[Plan, Tokens]:
        contest = self._contest
        if self.manifest.settings.whole_replies:  # No prompt fails for a limit that the user never gave.
            room = self.engine.context - len(self.engine.encode(prompt, 1)) + 1
            contest = contest.up_to(min(contest.max_length, max(room - SPARE_TOKENS, room // 2, 1)))
        plan = self.question.plan(self.engine, contest, prompt)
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
                    job.result or self.question.nan_failure(),
                    None if job.failed else job.prompt.embedding,
                )
                for (index, _), job in jobs
            )
            yield nodes, finished
            finished = []
        yield 0, finished
