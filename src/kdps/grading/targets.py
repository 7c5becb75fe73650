"""The right answers that `--target` names."""

import json
import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from kdps.errors import PromptError
from kdps.grading.rules import NO_MATCH, normalized
from kdps.models.interface import Tokens
from kdps.models.language import TextEngine
from kdps.questions.results import Context
from kdps.search.leaders import Target


def answers_in(cell: Any) -> list[str]:
    """One right answer, or a list of them."""
    if isinstance(cell, str) and cell.startswith('["'):
        with suppress(ValueError):
            cell = json.loads(cell)
    cells = cell if isinstance(cell, list | tuple) else [cell]
    answers = [str(c) for c in cells if c is not None and not (isinstance(c, float) and math.isnan(c))]
    if not any(answer.strip() for answer in answers):
        raise PromptError("The target is empty. Fill it in, or remove the row.")
    return [answer for answer in answers if answer.strip()]


def right_choices(answers: Sequence[str], choices: Sequence[str]) -> set[int]:
    """A target is a choice as written, or else when normalized, or else its number from 0."""
    right: set[int] = set()
    for answer in answers:
        found = [at for at, choice in enumerate(choices) if choice == answer]
        found = found or [at for at, choice in enumerate(choices) if normalized(choice) == normalized(answer)]
        if not any(choice.strip().isdecimal() for choice in choices):
            found = found or [at for at in range(len(choices)) if str(at) == answer.strip()]
        if not found:
            raise PromptError(
                f"The target {answer!r} is not among the choices {list(choices)}. Give one of them."
            )
        right.update(found)
    return right


def free_target(context: Context, answers: Sequence[str]) -> tuple[Target, set[Tokens]]:
    """The target of an open-ended search, and the responses that spell it, which are scored beforehand."""
    engine = context.engine
    if not isinstance(engine, TextEngine):
        spelled: set[Tokens] = {(at,) for at in right_choices(answers, engine.labels)}
    else:
        endings: list[Tokens] = [(token,) for token in engine.stop_tokens]
        endings += map(engine.text.encode_more, context.settings.stop)
        spellings = [
            engine.text.encode_response(answer) + ending for answer in answers for ending in endings or [()]
        ]
        spelled = {response for tokens in spellings if (response := _as_response(context, tokens))}
    if context.key is None or context.rules.key is None:
        return Target(lambda response: response.tokens in spelled, closed=True), spelled
    keys = {answer if (key := context.key(answer)) == NO_MATCH else key for answer in answers}
    spelled = {tokens for tokens in spelled if context.rules.key(tokens) in keys}
    return Target(lambda response: response.key in keys, closed=False), spelled


def _as_response(context: Context, tokens: Tokens) -> Tokens | None:
    """The tokens as far as the rules let a response go."""
    for length in range(1, len(tokens) + 1):
        if (verdict := context.rules.judge(tokens[:length])) != "open":
            return None if verdict == "barred" else tokens[:length]
    return None
