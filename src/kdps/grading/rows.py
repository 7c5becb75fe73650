"""All that one input row says about its answers."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from kdps.cells import lookup
from kdps.grading.choices import Choice, choices_of
from kdps.grading.rules import Rule, by_label_or_text, rule_for
from kdps.grading.targets import open_answers, right_choices
from kdps.settings.measuring import Settings


class RowAnswers(NamedTuple):
    """A row's closed set, the places in it that are `right`, the right answers as text, and its rule."""

    choices: list[Choice]
    right: set[int]
    targets: list[str]
    rule: Rule | None


def row_answers(settings: Settings, labels: Sequence[str] | None, row: Mapping[str, object]) -> RowAnswers:
    """The row's answers under these settings. A classifier's `labels` are its choices."""
    choices = list(map(Choice, labels)) if labels else choices_of(settings, row)
    right: set[int] = set()
    targets: list[str] = []
    if settings.target is not None and choices:
        right = right_choices(lookup(row, settings.target), choices, settings.target_as)
        targets = [choices[at].text.strip() for at in sorted(right)]
    elif settings.target is not None:
        targets = open_answers(lookup(row, settings.target))
    return RowAnswers(choices, right, targets, rule_of(settings, row, choices, targets))


def rule_of(
    settings: Settings, row: Mapping[str, object], choices: Sequence[Choice], targets: Sequence[str]
) -> Rule | None:
    if settings.answer == "first-mention" and settings.lists_choices:
        return by_label_or_text({choice.response: choice.text.strip() for choice in choices})
    texts = [choice.text for choice in choices]
    return rule_for(settings.answer, row, texts, targets) if settings.answer else None
