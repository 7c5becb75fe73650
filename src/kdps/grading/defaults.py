"""The rule that kdps chooses where the user gives none, and why."""

from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import islice

from kdps.cells import lookup, structured
from kdps.errors import KdpsError, PromptError
from kdps.grading.choices import choices_in_prompt
from kdps.grading.final_value import as_expression
from kdps.grading.targets import open_answers
from kdps.grading.tool_rules import rule_for_tools
from kdps.options.rule import LEAK_RULE
from kdps.options.settings import S, Settings
from kdps.store.records import Prompt

FREE_CHOICE = "the model chooses in its own words"
NO_TARGET = "there is no target"
LOOKED_AT = 10_000  # Rows, for tools.


def with_default_rule(settings: S, prompts: Iterable[Prompt]) -> S:
    """The settings with a rule for open responses. Their `chat` must be decided."""
    rule = "normalized"
    of_tools = _rule_for_tools(prompts, settings.target)
    if settings.choices:
        rule = "final"
        reason = FREE_CHOICE
    elif settings.forbidden and settings.target is None:
        rule = LEAK_RULE
        reason = "--forbidden is given without a target"
    elif of_tools:
        rule, reason = of_tools
    elif not settings.chat:
        reason = "no chat template is in use"
    elif settings.stop or settings.prefill:
        reason = "--stop ends the reply" if settings.stop else "--prefill leads up to the answer"
    elif settings.target is None:
        reason = NO_TARGET
    else:
        rule, reason = _rule_for_targets(prompts, settings.target)
    return settings.changed(answer=rule, answer_reason=reason)


def rule_sentence(settings: Settings) -> str | None:
    """Which rule kdps chose and why, if it chose one."""
    if settings.answer_reason is None or settings.traits.reads is None:
        return None
    return (
        f"A reply is judged by {settings.traits.reads} (--answer {settings.rule}), "
        f"since {settings.answer_reason}."
    )


def _rule_for_tools(prompts: Iterable[Prompt], column: str | None) -> tuple[str, str] | None:
    """The rule for prompts with tools, unless most of their targets are text, as after a tool's result."""
    with_tools = (prompt for prompt in islice(prompts, LOOKED_AT) if prompt.tools)
    rules = Counter(
        "tool" if column is None else rule_for_tools(lookup(each.columns, column), each.tools)
        for each in with_tools
    )
    if (
        not rules
        and column
        and any(_is_a_call(lookup(each.columns, column)) for each in islice(prompts, LOOKED_AT))
    ):
        raise KdpsError(
            "The targets are tool calls, but the prompts have no tools. Give --tools @FILE, or if the prompts "
            "describe the tools in their own words, --answer tool-call."
        )
    if rules[None] >= rules.total() / 2:
        return None
    return (
        ("tool-call", "the targets have arguments")
        if rules["tool-call"]
        else ("tool", "the prompts have tools")
    )


def _is_a_call(cell: object) -> bool:
    return isinstance(structured(cell), Mapping) and rule_for_tools(cell, ()) == "tool-call"


def _rule_for_targets(prompts: Iterable[Prompt], column: str) -> tuple[str, str]:
    """The rule for most rows. A quiz has a few years among its names, and a maths test a few names."""
    rows = values = choices = 0
    for prompt in prompts:
        with suppress(PromptError):  # That row fails later, with its reason.
            targets = open_answers(lookup(prompt.columns, column))
            rows += 1
            choices += bool(choices_in_prompt(prompt.text, targets))
            values += any(map(as_expression, targets))
    if choices > rows / 2:
        return "final", "the targets are among the choices that the prompts list"
    if values > rows / 2:
        return "final", "the targets are numbers or formulas"
    return "contains-target", "a chat model answers in sentences"
