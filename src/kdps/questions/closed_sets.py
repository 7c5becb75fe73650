"""A row's choices as tokens, and their scores."""

from collections.abc import Callable, Collection, Sequence

from kdps.errors import PromptError
from kdps.grading.choices import Choice
from kdps.models.engine import Engine
from kdps.models.interface import OpenPrompt
from kdps.models.prefixes import Tokens, shared_length
from kdps.questions.question import Hint, Plan, Spelling
from kdps.search.scoring import Scoring
from kdps.search.tasks import Stages
from kdps.store.records import Prompt, Result

LOW_MASS = 0.1  # Choices that hold less probability than this are not what the model wanted to say.
LOW_MASS_HINT = Hint(
    f"the choices get under {LOW_MASS:.0%} of the probability: the model wanted to say something else. "
    "Ask for just the answer, match its case, start it with --prefill, or give a thinking model --thinking."
)


class ClosedSet:
    """The choices after one prompt. Twins have the same `identities`, which `names` gives as text."""

    def __init__(self, engine: Engine, prompt: Prompt, choices: Sequence[Choice]) -> None:
        self._engine, self._spelled = engine, spell(engine, prompt, choices)
        # Where contexts differ, a choice is known by the part of its own that the others lack.
        shared = shared_length([before for before, _ in self._spelled])
        self.identities = [before[shared:] + tokens for before, tokens in self._spelled]
        texts = (
            engine.decode(before[shared:]) + c.text
            for (before, _), c in zip(self._spelled, choices, strict=True)
        )
        self.names = dict(zip(self.identities, texts, strict=True))

    def plan(self, right: Collection[int], conclude: Callable[[list[float], int], Result]) -> Plan:
        """The plan that scores them, and then concludes from their log-probabilities and the nodes that they took."""

        def stages(opened: OpenPrompt) -> Stages[Result]:
            return conclude(*(yield from _scored(self._engine, opened, self._spelled)))

        length = max(len(tokens) for _, tokens in self._spelled)
        return Plan(stages, length, tokens=self._spelled[0][0], given=self.given(right))

    def given(self, right: Collection[int]) -> list[Spelling]:
        return [
            Spelling("right choice" if at in right else "choice", each)
            for at, each in enumerate(self.identities)
        ]


def spell(engine: Engine, prompt: Prompt, choices: Sequence[Choice]) -> list[tuple[Tokens, Tokens]]:
    """For each choice, the tokens before it and its own.

    If one begins another, which it would always beat, all end with a stop token. A harness's are left as it
    scored them.
    """
    texts, contexts = [choice.response for choice in choices], {choice.context for choice in choices}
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
