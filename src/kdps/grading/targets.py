"""The right answers that `--target` names."""

import re
from collections.abc import Iterable, Sequence
from string import ascii_uppercase

from kdps.cells import is_missing, structured
from kdps.errors import KdpsError, Notify, PromptError
from kdps.grading.choices import Choice
from kdps.grading.normalizing import normalized
from kdps.settings.measuring import TargetReading

READINGS: dict[TargetReading, str] = {
    "text": "the choices' texts",
    "letter": "the choices' letters or labels",
    "index0": "numbers from 0",
    "index1": "numbers from 1",
}
_WHOLE = re.compile(r"(-?\d{1,15})(?:\.0+)?")
_WORKED = re.compile(r".*####\s*(\S.*)", re.DOTALL)


def answers_in(cell: object) -> list[str]:
    """The right answers in a cell, which holds one or a list. Of a worked answer it is what follows ####."""
    value = structured(cell)
    items = value if isinstance(value, list | tuple) else [cell]
    texts = (str(item).strip() for item in items if not is_missing(item))
    answers = [worked[1] if (worked := _WORKED.fullmatch(text)) else text for text in texts if text]
    if not answers:
        raise PromptError("The target is empty. Fill it in, or remove the row.")
    return answers


def open_answers(cell: object) -> list[str]:
    """Every text that is right for an open response: also each part of "seven; 7", and 7 for 7.0."""
    answers = answers_in(cell)
    if len(answers) == 1:
        answers += _parts(answers[0])
    whole_numbers = (number[1] for answer in answers if (number := _WHOLE.fullmatch(answer)))
    return list(dict.fromkeys([*answers, *whole_numbers]))


def lists_several(cell: object) -> bool:
    """Whether the cell is a text that `open_answers` splits."""
    return isinstance(structured(cell), str) and bool(_parts(str(cell)))


def right_choices(cell: object, choices: Sequence[Choice], reading: TargetReading) -> set[int]:
    """The places of the choices that the target names, when the column is read that way."""
    right: set[int] = set()
    is_a_choice = isinstance(cell, str) and any(choice.text == cell for choice in choices)
    for answer in [str(cell).strip()] if is_a_choice else answers_in(cell):  # A choice may look like a list.
        if not (named := _named(answer, choices, reading)):
            raise PromptError(
                f"The target {answer!r} is not among the choices {[choice.text for choice in choices]}, read as "
                f"{READINGS[reading]}. Give one of them, or another --target-as."
            )
        right.update(named)
    return right


def choose_reading(rows: Iterable[tuple[object, Sequence[Choice]]], notify: Notify) -> TargetReading:
    """The one reading of a column of targets, each with its row's choices, that fits the most rows.

    Text wins a tie, and after it numbers from 0, unless some choices are numbers themselves. Any other tie between
    readings that name different choices is refused.
    """
    places: dict[TargetReading, list[set[int] | None]] = {reading: [] for reading in READINGS}
    has_numbers = False
    for cell, choices in rows:
        has_numbers |= any(choice.text.strip().isdecimal() for choice in choices)
        for reading, found in places.items():
            try:
                found.append(right_choices(cell, choices, reading))
            except PromptError:
                found.append(None)
    fewest = min(found.count(None) for found in places.values())
    best = [reading for reading, found in places.items() if found.count(None) == fewest]
    if "text" in best:
        return "text"
    if all(places[reading] == places[best[0]] for reading in best):
        return best[0]
    if "index0" in best and not has_numbers:
        notify("No target is 0 or past the last choice. If they count from 1, give --target-as index1.")
        return "index0"
    raise KdpsError(
        f"The targets could be {' or '.join(READINGS[reading] for reading in best)}. "
        f"Say which, with {' or '.join(f'--target-as {reading}' for reading in best)}."
    )


def _parts(answer: str) -> list[str]:
    parts = [part.strip() for part in re.split(r";|\|", answer) if part.strip()]
    return parts if len(parts) > 1 else []


def _named(answer: str, choices: Sequence[Choice], reading: TargetReading) -> list[int]:
    """The places that one answer names. Among numbers, a cell that is no number is read as text or a letter."""
    if reading in ("index0", "index1"):
        if number := _WHOLE.fullmatch(answer):
            place = int(number[1]) - (reading == "index1")
            return [place] if 0 <= place < len(choices) else []
        return _named(answer, choices, "text") or _named(answer, choices, "letter")
    if reading == "letter":
        names = [choice.label or letter for choice, letter in zip(choices, ascii_uppercase, strict=False)]
    else:
        names = [choice.text.strip() for choice in choices]
    found = [at for at, name in enumerate(names) if name == answer]
    found = found or [at for at, name in enumerate(names) if normalized(name) == normalized(answer)]
    parts = [] if found else [_named(part, choices, reading) for part in _parts(answer)]
    return found or ([at for part in parts for at in part] if all(parts) else [])
