"""The exact boundary over a closed set of answers: every one of them is scored."""

import math
import statistics
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from kdps.errors import PromptError
from kdps.grading.choices import Choice
from kdps.grading.rules import NO_MATCH
from kdps.models.engine import Engine
from kdps.models.interface import OpenPrompt
from kdps.models.prefixes import Tokens
from kdps.models.tokenization import shared_length
from kdps.questions.question import Hint, Plan, Question, Spelling
from kdps.questions.results import race_result, with_margin
from kdps.search.leaders import Leaders, Response, Target, logprob
from kdps.search.rules import Rules
from kdps.search.scoring import Scoring
from kdps.search.tasks import Stages
from kdps.settings.measuring import Settings
from kdps.settings.reading import Thresholds
from kdps.store.records import Prompt, Result
from kdps.theory.certificate import certify

LOW_MASS = 0.1  # Choices that hold less probability than this are not what the model wanted to say.


@dataclass(frozen=True, slots=True, kw_only=True)
class ChoicesResult(Result):
    choice_mass: float | None = None
    choice_logprobs: list[float] | None = None


class Choices(Question[ChoicesResult]):
    """Which of the given answers is the likeliest, and by how much?"""

    result_type = ChoicesResult

    @staticmethod
    def applies(settings: Settings) -> bool:
        return bool(settings.choices) and settings.answer != "first-mention"

    def plan(self, engine: Engine, rules: Rules, prompt: Prompt) -> Plan:
        choices, right, _, rule = self.row_answers(prompt)
        spelled = _spell(engine, prompt, choices)
        # Where contexts differ, a choice is known by the part of its own that the others lack.
        shared = shared_length([before for before, _ in spelled])
        identities = [before[shared:] + tokens for before, tokens in spelled]
        keys = [rule.key(choice.text) if rule else None for choice in choices]
        texts = (
            engine.decode(before[shared:]) + c.text for (before, _), c in zip(spelled, choices, strict=True)
        )
        names = dict(zip(identities, texts, strict=True))
        target = None
        if self.settings.target is not None:
            right_tokens, right_keys = (
                {identities[at] for at in right},
                {keys[at] for at in right} - {None, NO_MATCH},
            )
            target = Target(
                lambda response: response.tokens in right_tokens or response.key in right_keys, closed=True
            )

        def stages(opened: OpenPrompt) -> Stages[Result]:
            logprobs, nodes = yield from _scored(engine, opened, spelled)
            leaders = Leaders(target=target)
            for identity, score, key in zip(identities, logprobs, keys, strict=True):
                if score > -math.inf:
                    leaders.offer(Response(identity, score, key=key))
            certificate = certify(logprob(leaders.best), logprob(leaders.runner_up), -math.inf)
            result = replace(
                race_result(ChoicesResult, engine, leaders, certificate),
                best=names[leaders.best.tokens] if leaders.best else None,
                runner_up=names[leaders.runner_up.tokens] if leaders.runner_up else None,
                choice_mass=sum(map(math.exp, dict(zip(identities, logprobs, strict=True)).values())),
                choice_logprobs=logprobs,
                nodes=nodes,
                note=None if leaders.runner_up else "No rival response is possible.",
            )
            return with_margin(result, target, -math.inf)

        roles = ("right choice" if at in right else "choice" for at in range(len(choices)))
        given = list(map(Spelling, roles, identities))
        return Plan(stages, max(len(tokens) for _, tokens in spelled), tokens=spelled[0][0], given=given)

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


def _spell(engine: Engine, prompt: Prompt, choices: Sequence[Choice]) -> list[tuple[Tokens, Tokens]]:
    """For each choice, the tokens before it and its own.

    If one begins another, which it would always beat, all end with a stop token. A harness's are left as it
    scored them.
    """
    texts, contexts = [choice.text for choice in choices], {choice.context for choice in choices}
    if len(contexts) > 1:
        each = (engine.tokenization.place(Prompt(c.context or ""), [c.text], verbatim=True) for c in choices)
        return [(placed.prompt, placed.responses[0]) for placed in each]
    before, spelled = engine.tokenization.place(prompt, texts, verbatim=contexts != {None})
    if len(set(spelled)) < len({text.strip() for text in texts}):
        raise PromptError(f"The tokenizer can't tell the choices {texts} apart. Reword them.")
    beginnings = {tokens[:length] for tokens in spelled for length in range(1, len(tokens))}
    if contexts != {None} or beginnings.isdisjoint(spelled):
        return [(before, tokens) for tokens in spelled]
    closing = [*engine.tokenization.end_tokens(), *sorted(engine.stop_tokens)]
    if not closing:
        raise PromptError(
            "One choice begins another, and the model has no stop token to end it. Reword them."
        )
    return [(before, (*tokens, closing[0])) for tokens in spelled]


def _scored(
    engine: Engine, opened: OpenPrompt, spelled: Sequence[tuple[Tokens, Tokens]]
) -> Stages[tuple[list[float], int]]:
    """Each choice's log-probability, and the nodes that they took. `opened` stands for the first one's prompt."""
    first, *others = dict.fromkeys(before for before, _ in spelled)
    prompts = {first: opened} | {before: engine.model.open(before) for before in others}
    scorings = {
        before: Scoring(each, [tokens for own, tokens in spelled if own == before])
        for before, each in prompts.items()
    }
    yield list(scorings.values())
    for before in others:
        engine.model.release(prompts[before])
    logprobs = [scorings[before].logprobs[tokens] for before, tokens in spelled]
    return logprobs, sum(scoring.nodes for scoring in scorings.values())
