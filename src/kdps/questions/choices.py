"""The exact boundary over a closed set of answers: every one of them is scored."""

import math
import statistics
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from kdps.errors import KdpsError, PromptError
from kdps.grading.rules import key_of, rule_named
from kdps.grading.targets import answers_in, right_choices
from kdps.models.engine import Engine
from kdps.models.interface import OpenPrompt, Tokens
from kdps.questions.question import Hint, Plan, Question
from kdps.questions.results import race_result, with_margin
from kdps.search.leaders import Leaders, Response, Target, logprob
from kdps.search.rules import Rules
from kdps.search.scoring import Scoring
from kdps.search.tasks import Stages
from kdps.settings.measuring import Settings
from kdps.settings.parsing import parse_choices
from kdps.settings.reading import Thresholds
from kdps.store.records import Prompt, Result
from kdps.theory.certificate import certify

LOW_MASS = 0.1  # Choices that hold less probability than this are not what the model wanted to say.


@dataclass(frozen=True, slots=True, kw_only=True)
class ChoicesResult(Result):
    choice_mass: float | None = None


class Choices(Question[ChoicesResult]):
    """Which of the given answers is the likeliest, and by how much?"""

    result_type = ChoicesResult

    @staticmethod
    def applies(settings: Settings) -> bool:
        return bool(settings.choices)

    def plan(self, engine: Engine, rules: Rules, prompt: Prompt) -> Plan:
        settings, choices = self.settings, self._choices(prompt)
        spelled = _spell(engine, choices)
        rule = rule_named(settings.same_answer) if settings.same_answer else None
        keys = [key_of(rule(choice)) if rule else None for choice in choices]
        target = None
        if settings.target is not None:
            right = right_choices(answers_in(prompt.columns.get(settings.target)), choices)
            tokens, right_keys = {spelled[at] for at in right}, {keys[at] for at in right} - {None}
            target = Target(
                lambda response: response.tokens in tokens or response.key in right_keys, closed=True
            )

        def stages(opened: OpenPrompt) -> Stages[Result]:
            scoring, leaders = Scoring(opened, spelled), Leaders(target=target)
            yield [scoring]
            for tokens, key in zip(spelled, keys, strict=True):
                if scoring.logprobs[tokens] > -math.inf:
                    leaders.offer(Response(tokens, scoring.logprobs[tokens], key=key))
            names = dict(zip(spelled, choices, strict=True))
            certificate = certify(logprob(leaders.best), logprob(leaders.runner_up), -math.inf)
            result = replace(
                race_result(ChoicesResult, engine, leaders, certificate),
                best=names[leaders.best.tokens] if leaders.best else None,
                runner_up=names[leaders.runner_up.tokens] if leaders.runner_up else None,
                choice_mass=sum(math.exp(scoring.logprobs[tokens]) for tokens in spelled),
                nodes=scoring.nodes,
                note=None if leaders.runner_up else "No rival response is possible.",
            )
            return with_margin(result, target, -math.inf)

        return Plan(stages, length=max(map(len, spelled)))

    def findings(self, results: Iterable[ChoicesResult], thresholds: Thresholds) -> Iterator[str]:
        if masses := [result.choice_mass for result in results if result.choice_mass is not None]:
            yield f"The choices hold {statistics.median(masses):.1%} of the probability (median)."

    def hints(self, result: ChoicesResult) -> Iterator[Hint]:
        if result.choice_mass is not None and result.choice_mass < LOW_MASS:
            yield Hint(
                f"prompts give their choices under {LOW_MASS:.0%} of the probability: the model wanted to say "
                "something else. Ask for just the answer, match its case, start it with --prefill, or turn off "
                "thinking with --chat-option enable_thinking=false."
            )

    def _responses(self) -> str:
        return "given choices"

    def _choices(self, prompt: Prompt) -> tuple[str, ...]:
        if self.settings.choices_column is None:
            return self.settings.choices
        cell: Any = prompt.columns.get(self.settings.choices_column)
        try:
            choices = parse_choices(cell)
        except KdpsError as error:
            raise PromptError(str(error)) from error
        if len(choices) < 2:
            raise PromptError("The row has fewer than two choices. Give them as A,B or as a list.")
        return choices


def _spell(engine: Engine, choices: Sequence[str]) -> list[Tokens]:
    """Each choice's tokens. If one begins another, which it would always beat, all end with a stop token."""
    spelled = [engine.tokenization.encode_response(choice) for choice in choices]
    if not all(spelled) or len(set(spelled)) < len(spelled):
        raise PromptError(f"The tokenizer can't tell the choices {list(choices)} apart. Reword them.")
    beginnings = {tokens[:length] for tokens in spelled for length in range(1, len(tokens))}
    if beginnings.isdisjoint(spelled):
        return spelled
    closing = [*engine.tokenization.end_tokens(), *sorted(engine.stop_tokens)]
    if not closing:
        raise PromptError(
            "One choice begins another, and the model has no stop token to end it. Reword them."
        )
    return [(*tokens, closing[0]) for tokens in spelled]
