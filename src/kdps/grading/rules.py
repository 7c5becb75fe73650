"""Rules, which turn a response's text into its answer."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from difflib import get_close_matches
from functools import partial

from kdps.grading.choices import Choice, choices_in_prompt, mentions_of
from kdps.grading.final import final_answer, stated_answer
from kdps.grading.final_choice import ChoiceReading
from kdps.grading.final_value import OpenReading, last_value
from kdps.grading.folding import folded
from kdps.grading.functions import function_rule
from kdps.grading.interface import Rule
from kdps.grading.json_field import has_whole_object, json_field, target_field
from kdps.grading.leaks import leak_rule
from kdps.grading.mentions import Mentions
from kdps.grading.normalizing import normalized, stem
from kdps.grading.patterns import Pattern
from kdps.grading.tool_rules import tool_call_rule, tool_rule
from kdps.grading.unknown_marks import past_unknown_marks
from kdps.options.parsing import Tool
from kdps.options.rule import LEAK_RULE, NAMED_RULES, NamedFunction

_PREFIXES = ("contains", "json")
_YES_OR_NO = {"yes": "yes", "true": "yes", "no": "no", "false": "no"}


def rule_for(
    name: str,
    row: Mapping[str, object],
    choices: Sequence[Choice],
    targets: Sequence[str],
    prompt: str = "",
    tools: Sequence[Tool] = (),
) -> Rule:
    """The rule of that name, for a row with these choices and right answers. Its prompt may label the choices."""
    if isinstance(name, NamedFunction):
        return function_rule(name, row, targets)
    if name == "tool":
        return tool_rule()
    if name == "tool-call":
        return tool_call_rule(targets, tools)
    if name == LEAK_RULE:
        return leak_rule(targets)
    if name.startswith("contains:"):
        return _contains(Pattern(name.removeprefix("contains:")))
    if name in NAMED_RULES or name.startswith("json:"):
        return past_unknown_marks(_own_rule(name, choices, targets, prompt))
    pattern = Pattern(name)
    return Rule(
        pattern.first_match,
        of_target=lambda target: pattern.first_match(target) or folded(target),
        has_answered=pattern.is_found_for_good,
    )


def _own_rule(name: str, choices: Sequence[Choice], targets: Sequence[str], prompt: str) -> Rule:
    """A rule that looks for the answer in kdps's own way, and so must tell it from a thought."""
    if name == "normalized":
        return Rule(normalized, stem=stem)
    if name == "final":
        return _final(prompt, choices, targets)
    if name == "last-number":
        reading = OpenReading(targets)
        return Rule(partial(last_value, reading), of_target=reading.of_target_by_last_number)
    if name == "first-mention":
        mentions = mentions_of(choices or list(map(Choice, targets)), prompt)
        return Rule(mentions.first, mentions.is_first_settled, of_target=str.strip)
    if name == "contains-target":
        mentions = Mentions(dict.fromkeys(targets, "yes"))
        return _yes_or_no(mentions.first, mentions.is_first_settled, lambda target: "yes")
    path = name.removeprefix("json:")
    return Rule(partial(json_field, path), has_whole_object, partial(target_field, path))


def _final(prompt: str, choices: Sequence[Choice], targets: Sequence[str]) -> Rule:
    choices = choices or choices_in_prompt(prompt, targets)
    if choices:
        mentions = mentions_of(choices, prompt)
        texts = {choice.text.strip() for choice in choices}
        choosing = ChoiceReading(mentions)
        return Rule(
            partial(final_answer, choosing),
            of_target=lambda target: target if target in texts else mentions.first(target),
            has_answered=lambda text: (stated_answer(choosing, text) or choosing.stated(text)) is not None,
        )
    reading = OpenReading(targets, prompt)
    return Rule(
        partial(final_answer, reading),
        of_target=reading.of_target,
        has_answered=lambda text: stated_answer(reading, text) is not None,
    )


def _contains(pattern: Pattern) -> Rule:
    def of_target(target: str) -> str:
        return _YES_OR_NO.get(target.casefold()) or ("yes" if pattern.search(target) else "no")

    return _yes_or_no(pattern.search, pattern.is_found_for_good if pattern.can_settle else None, of_target)


def _yes_or_no(
    find: Callable[[str], object], is_settled: Callable[[str], bool] | None, of_target: Callable[[str], str]
) -> Rule:
    return Rule(lambda text: "yes" if find(text) else "no", is_settled, of_target, only=("yes", "no"))


def mistaken_targets_notice(name: str, targets: Iterable[str]) -> str | None:
    """A notice, if `contains:` would turn targets that look like answers into a yes or no."""
    if not name.startswith("contains:"):
        return None
    odd = next((target for target in targets if target.casefold() not in _YES_OR_NO), None)
    return odd and (
        f'Under --answer contains:, a target counts as "yes" if it holds a match, so {odd[:40]!r} is '
        f'"{rule_for(name, {}, [], []).key(odd)}". '
        "To look for each row's own target, give --answer contains-target."
    )


def misspelling_notice(name: str) -> str | None:
    """A notice, if the name will be read as a regular expression but looks meant as another rule."""
    start, colon, rest = name.partition(":")
    is_known = name in NAMED_RULES or isinstance(name, NamedFunction) or (colon and start in _PREFIXES)
    if is_known or not re.fullmatch(r"[\w./-]+", start):
        return None
    if colon:
        meant = ", ".join(f"{prefix}:{rest}" for prefix in get_close_matches(start.lower(), _PREFIXES))
    elif name.endswith(".py"):
        meant = "file.py:function"
    else:
        meant = ", ".join(get_close_matches(name, [*NAMED_RULES, "json:FIELD", "contains:REGEX"]))
    return f"--answer {name} is read as a regular expression. Did you mean {meant}?" if meant else None
