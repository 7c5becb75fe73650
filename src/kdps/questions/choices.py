"""The exact boundary over a closed set of answers: every one of them is scored."""

import math
from collections.abc import Sequence

from kdps.errors import KdpsError, PromptError
from kdps.grading.targets import answers_in, right_choices
from kdps.models.interface import OpenPrompt, Tokens
from kdps.models.language import TextEngine
from kdps.questions.results import Context, Plan, margin_columns
from kdps.search.leaders import Leaders, Response, Target, logprob
from kdps.search.scoring import Scoring
from kdps.search.tasks import Stages
from kdps.settings.measuring import parse_choices
from kdps.store.records import Prompt, Result
from kdps.theory.certificate import certify


def plan_choices(context: Context, engine: TextEngine, prompt: Prompt) -> Plan:
    settings = context.settings
    choices = settings.choices
    if settings.choices_column is not None:
        try:
            choices = parse_choices(prompt.columns.get(settings.choices_column))
        except KdpsError as error:
            raise PromptError(str(error)) from error
        if len(choices) < 2:
            raise PromptError("The row has fewer than two choices. Give them as A,B or as a list.")
    spelled = _spell(engine, choices)
    keys = [context.key(choice) if context.key else None for choice in choices]
    target = None
    if settings.target is not None:
        right = right_choices(answers_in(prompt.columns.get(settings.target)), choices)
        tokens, right_keys = {spelled[at] for at in right}, {keys[at] for at in right} - {None}
        target = Target(lambda response: response.tokens in tokens or response.key in right_keys, closed=True)

    def stages(opened: OpenPrompt) -> Stages[Result]:
        scoring, leaders = Scoring(opened, spelled), Leaders(target=target)
        yield [scoring]
        for tokens, key in zip(spelled, keys, strict=True):
            if scoring.logprobs[tokens] > -math.inf:
                leaders.offer(Response(tokens, scoring.logprobs[tokens], key=key))
        names = dict(zip(spelled, choices, strict=True))
        return context.result(
            leaders,
            certify(logprob(leaders.best), logprob(leaders.runner_up), -math.inf),
            best=leaders.best and names[leaders.best.tokens],
            runner_up=leaders.runner_up and names[leaders.runner_up.tokens],
            choice_mass=sum(math.exp(scoring.logprobs[tokens]) for tokens in spelled),
            nodes=scoring.nodes,
            note=None if leaders.runner_up else "No rival response is possible.",
            **margin_columns(target, -math.inf),
        )

    return Plan(stages, length=max(map(len, spelled)))


def _spell(engine: TextEngine, choices: Sequence[str]) -> list[Tokens]:
    """A choice that begins another would always beat it, unless all end with a stop token."""
    spelled = [engine.text.encode_response(choice) for choice in choices]
    if not all(spelled) or len(set(spelled)) < len(spelled):
        raise PromptError(f"The tokenizer can't tell the choices {list(choices)} apart. Reword them.")
    beginnings = {tokens[:length] for tokens in spelled for length in range(1, len(tokens))}
    if beginnings.isdisjoint(spelled):
        return spelled
    closing = [*engine.text.end_tokens(), *sorted(engine.stop_tokens)]
    if not closing:
        raise PromptError(
            "One choice begins another, and the model has no stop token to end it. Reword them."
        )
    return [(*tokens, closing[0]) for tokens in spelled]
