"""A row's closed set of answers, from `--choices` and the row's own cells."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import NamedTuple

from kdps.cells import is_missing, lookup, root_of, structured
from kdps.errors import Notify, PromptError
from kdps.prompts.edits.listing import Listing, letters
from kdps.settings.measuring import Settings


class Choice(NamedTuple):
    """One option, with its `label` if the file gives one.

    A `context` is the exact text before it, as an evaluation harness logs it. It stands in for the prompt. One
    that `is_listed` in the prompt is answered with its label.
    """

    text: str
    label: str | None = None
    context: str | None = None
    is_listed: bool = False

    @property
    def response(self) -> str:
        """What the model writes to choose it."""
        return self.label if self.is_listed and self.label else self.text


def choices_of(settings: Settings, row: Mapping[str, object]) -> list[Choice]:
    """The row's choices in the order given, with any twins. Empty without `--choices`."""
    choices = _as_given(settings, row)
    if not settings.lists_choices:
        return choices
    labels = tuple((choice.label or "").strip() for choice in choices)
    if not all(labels) or len(set(labels)) < len(labels):
        labels = letters(len(choices))
    return [Choice(choice.text, label, is_listed=True) for choice, label in zip(choices, labels, strict=True)]


def listing_of(choices: Sequence[Choice]) -> Listing:
    return Listing([choice.label or "" for choice in choices], [choice.text.strip() for choice in choices])


def _as_given(settings: Settings, row: Mapping[str, object]) -> list[Choice]:
    if settings.choices_column is not None:
        choices = _in_cell(structured(lookup(row, settings.choices_column)))
    elif settings.choice_columns:
        cells = [lookup(row, name) for name in settings.choice_columns]
        while cells and (is_missing(cells[-1]) or cells[-1] == ""):  # This row has fewer than others.
            cells.pop()
        choices = _in_cell(cells)
    else:
        return [Choice(re.sub(r"\A\{\{(.*)\}\}\Z", r"\1", text)) for text in settings.choices]
    if len({(choice.text, choice.context) for choice in choices}) < 2:
        raise PromptError("The row has fewer than two different choices. Give them as A,B or as a list.")
    return choices


def with_choice_columns(
    settings: Settings, present: Collection[str], rows: Iterable[Mapping[str, object]], notify: Notify
) -> Settings:
    """The settings, with choices that are the names of columns written as `{column}`.

    Letters, digits, and names that the targets use are taken as the answers themselves.
    """
    names = settings.choices
    folded = {name.casefold() for name in present}
    if len(names) < 2 or not all(root_of(name).casefold() in folded for name in names):
        return settings
    braced = tuple(f"{{{name}}}" for name in names)
    named_by_targets = settings.target is not None and all(
        lookup(row, settings.target) in names for row in rows
    )
    if not settings.lists_choices and (named_by_targets or all(len(name) == 1 for name in names)):
        notify(
            f"The choices are {', '.join(names)} as written. For the columns' cells: --choices '{','.join(braced)}'."
        )
        return settings
    literal = ",".join(f"{{{name}}}" for name in braced)
    notify(
        f"The choices are the cells of the columns {', '.join(names)}. "
        f"To score the names themselves: --choices '{literal}'."
    )
    return replace(settings, choices=braced)


def _in_cell(cell: object) -> list[Choice]:
    if isinstance(cell, Mapping):  # Parallel lists, as on the Hub, or a text for each label.
        texts, labels = structured(cell.get("text")), structured(cell.get("label"))
        pairs = (
            zip(labels, texts, strict=False)
            if isinstance(texts, list) and isinstance(labels, list)
            else cell.items()
        )
        cell = [{"text": text, "label": label} for label, text in pairs]
    elif isinstance(cell, str):
        if cell.lstrip().startswith("["):
            raise PromptError(f"The choices {cell[:60]!r} are not a valid list. Put each in double quotes.")
        cell = [part.strip() for part in cell.split(",")]
    return [_choice(item) for item in cell] if isinstance(cell, list | tuple) else []


def _choice(item: object) -> Choice:
    fields = item if isinstance(item, Mapping) else {"text": item}
    text, label, context = map(fields.get, ("text", "label", "context"))
    if is_missing(text) or not isinstance(text, str | Real) or text == "":
        raise PromptError(f"A choice must be text that isn't empty, not {str(item)[:60]!r}. Mend the row.")
    return Choice(
        str(text), None if label is None else str(label), context if isinstance(context, str) else None
    )
