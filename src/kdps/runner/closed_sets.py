"""A row's choices as tokens, and their scores."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from kdps.errors import PromptError
from kdps.grading.choices import Choice
from kdps.grading.interface import NO_MATCH
from kdps.models.engine import Engine
from kdps.models.interface import OpenPrompt
from kdps.models.prefixes import Tokens, shared_length
from kdps.runner.races import race_result, with_margin
from kdps.search.leaders import Leaders, Response, Target, logprob
from kdps.search.scoring import Scoring
from kdps.search.tasks import Stages
from kdps.sources.interface import Plan, Spelling
from kdps.store.records import Prompt, Race, Result
from kdps.theory.certificate import certify


class ClosedSet:
    """The choices after one prompt, or a classifier's labels. Twins have the same `identities`."""

    def __init__(self, engine: Engine, prompt: Prompt, choices: Sequence[Choice]) -> None:
        self._engine = engine
        self._spelled = _spell(engine, prompt, choices)
        self.prompt_tokens = self._spelled[0][0]
        self.length = max(len(tokens) for _, tokens in self._spelled)
        # Where contexts differ, a choice is known by the part of its own that the others lack.
        shared = shared_length([before for before, _ in self._spelled])
        own_parts = [before[shared:] for before, _ in self._spelled]
        self.identities = [part + tokens for part, (_, tokens) in zip(own_parts, self._spelled, strict=True)]
        texts = (
            (engine.decode(part) if part else "") + each.text
            for part, each in zip(own_parts, choices, strict=True)
        )
        self.names = dict(zip(self.identities, texts, strict=True))

    def scored(self, opened: OpenPrompt) -> Stages[tuple[list[float], int]]:
        """Each choice's log-probability, and the nodes that they took. `opened` stands for the first one's prompt."""
        model = self._engine.model
        first, *others = dict.fromkeys(before for before, _ in self._spelled)
        prompts = {first: opened} | {before: model.open(before) for before in others}
        scorings = {
            before: Scoring(each, [tokens for own, tokens in self._spelled if own == before])
            for before, each in prompts.items()
        }
        yield list(scorings.values())
        for before in others:
            model.release(prompts[before])
        logprobs = [scorings[before].logprobs[tokens] for before, tokens in self._spelled]
        return logprobs, sum(scoring.nodes for scoring in scorings.values())

    def plan(self, right: Collection[int], conclude: Callable[[list[float], int], Result]) -> Plan[Result]:
        """The plan that scores them, and then concludes from their log-probabilities and the nodes that they took."""

        def stages(opened: OpenPrompt) -> Stages[Result]:
            logprobs, nodes = yield from self.scored(opened)
            return conclude(logprobs, nodes)

        return Plan(stages, self.length, tokens=self.prompt_tokens, given=self.given(right))

    def race(
        self,
        result_type: type[Race],
        logprobs: Sequence[float],
        answers: Sequence[str | None],
        right: Collection[int],
    ) -> Race:
        """The result of the race between the choices, of which those with one answer count as one."""
        right_tokens = {self.identities[at] for at in right}
        right_answers = {answers[at] for at in right} - {None, NO_MATCH}
        target = Target(lambda each: each.tokens in right_tokens or each.key in right_answers, closed=True)
        leaders = Leaders(target=target if right else None)
        for identity, score, answer in zip(self.identities, logprobs, answers, strict=True):
            if score > -math.inf:
                leaders.offer(Response(identity, score, key=answer))
        certificate = certify(logprob(leaders.best), logprob(leaders.runner_up), -math.inf)
        result = replace(
            race_result(result_type, self._engine, leaders, certificate),
            best=self.names[leaders.best.tokens] if leaders.best else None,
            runner_up=self.names[leaders.runner_up.tokens] if leaders.runner_up else None,
        )
        return with_margin(result, leaders.target, -math.inf)

    def given(self, right: Collection[int]) -> list[Spelling]:
        return [
            Spelling("right choice" if at in right else "choice", each)
            for at, each in enumerate(self.identities)
        ]


def _spell(engine: Engine, prompt: Prompt, choices: Sequence[Choice]) -> list[tuple[Tokens, Tokens]]:
    """For each choice, the tokens before it and its own.

    If one begins another, which it would always beat, all end with a stop token. A harness's are left as it
    scored them.
    """
    if engine.labels:
        return [(engine.encode(prompt, 1), (at,)) for at in range(len(choices))]
    texts = [choice.response for choice in choices]
    contexts = {choice.context for choice in choices}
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
