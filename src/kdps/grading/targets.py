"""The right answers that `--target` names."""

import json
import math
from collections.abc import Sequence
from contextlib import suppress

from kdps.errors import PromptError
from kdps.grading.rules import normalized


def answers_in(cell: object) -> list[str]:
    """The right answers in a cell, which holds one or a list of them."""
    if isinstance(cell, str) and cell.startswith('["'):
        with suppress(ValueError):
            cell = json.loads(cell)
    cells = cell if isinstance(cell, list | tuple) else [cell]
    answers = [str(c) for c in cells if c is not None and not (isinstance(c, float) and math.isnan(c))]
    if not any(answer.strip() for answer in answers):
        raise PromptError("The target is empty. Fill it in, or remove the row.")
    return [answer for answer in answers if answer.strip()]


def right_choices(answers: Sequence[str], choices: Sequence[str]) -> set[int]:
    """The places of the choices that the answers name: as written, or else normalized, or else by number from 0."""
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
