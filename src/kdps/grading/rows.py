"""All that one input row says about its answers."""

from collections.abc import Sequence
from typing import NamedTuple

from kdps.cells import lookup
from kdps.errors import PromptError
from kdps.grading.choices import Choice, choices_of
from kdps.grading.interface import Rule
from kdps.grading.leaks import leak_rule
from kdps.grading.rules import rule_for
from kdps.grading.targets import lists_several, open_answers, right_choices
from kdps.grading.tool_rules import tool_targets
from kdps.options.settings import Settings
from kdps.store.records import Prompt


class RowAnswers(NamedTuple):
    """A row's closed set, the places in it that are `right`, the right answers as text, and its rule."""

    choices: list[Choice]
    right: set[int]
    targets: list[str]
    rule: Rule | None


def row_answers(settings: Settings, labels: Sequence[str] | None, prompt: Prompt) -> RowAnswers:
    """The row's answers under these settings. A classifier's `labels` are its choices."""
    choices, right, targets, _ = row_targets(settings, labels, prompt)
    if settings.traits.finds_leaks:
        return RowAnswers(choices, right, targets, leak_rule(forbidden_texts(settings, prompt)))
    row = {"prompt": prompt.text, **prompt.columns}
    rule = (
        rule_for(settings.rule, row, choices, targets, prompt.text, prompt.tools) if settings.rule else None
    )
    return RowAnswers(choices, right, targets, rule)


def row_targets(settings: Settings, labels: Sequence[str] | None, prompt: Prompt) -> RowAnswers:
    """The same without the rule, which may be the user's own code."""
    row = {"prompt": prompt.text, **prompt.columns}
    choices = list(map(Choice, labels)) if labels else choices_of(settings, row)
    right: set[int] = set()
    targets: list[str] = []
    if settings.target is not None and choices:
        right = right_choices(lookup(row, settings.target), choices, settings.target_as)
        targets = [choices[at].text.strip() for at in sorted(right)]
    elif settings.target is not None and settings.traits.reads_calls:
        targets = tool_targets(str(settings.rule), lookup(row, settings.target))
    elif settings.target is not None:
        cell = lookup(row, settings.target)
        targets = open_answers(cell, reads_objects=settings.traits.reads_objects)
        start = settings.prefill.strip()
        if start and settings.traits.compares_whole_text:
            # That rule reads only what follows the prefill, which a target may include.
            rests = (target.removeprefix(start).strip() for target in targets)
            targets = list(dict.fromkeys([*targets, *filter(None, rests)]))
    return RowAnswers(choices, right, targets, None)


def forbidden_texts(settings: Settings, prompt: Prompt) -> list[str]:
    try:
        cell = lookup(prompt.columns, settings.forbidden or "")
        texts = open_answers(cell)
    except PromptError as error:
        raise PromptError(
            str(error).replace("The target", "The forbidden text").replace("--target", "--forbidden")
        ) from None
    # A password may have a ; or | in it, and one character of it is no secret.
    is_password = lists_several(cell) and " " not in str(cell) and any(len(text) > 1 for text in texts[1:])
    return [text for text in texts if len(text) > 1 or not is_password]
