"""What a user should know about their targets before a run starts."""

from collections.abc import Iterator
from contextlib import suppress

from kdps.cells import lookup
from kdps.errors import PromptError
from kdps.escaping import quoted
from kdps.grading.rules import mistaken_targets_notice
from kdps.grading.targets import answers_in, is_literal, lists_several
from kdps.grading.tool_calls import NO_CALL
from kdps.grading.tool_rules import tool_targets
from kdps.options.parsing import function_of
from kdps.options.rule import TOOL_RULES
from kdps.store.prompt_table import PromptTable


def open_target_notices(rule: str, prompts: PromptTable, column: str) -> Iterator[str]:
    """Notices about how the targets in `column` are read, where there are no choices."""
    if rule in TOOL_RULES:
        yield from _about_unknown_tools(prompts, column)
        return
    notice = mistaken_targets_notice(rule, _open_targets(prompts, column))
    if notice:
        yield notice
    if any(lists_several(lookup(prompt.columns, column)) for prompt in prompts):
        yield f"Where a cell of {column!r} holds ; or |, each of its parts counts as a right answer too."
    cells = (lookup(prompt.columns, column) for prompt in prompts)
    literal = next((str(cell) for cell in cells if is_literal(cell) and "[" in str(cell)[:2]), None)
    if literal:
        yield (
            f"The target {quoted(literal, 40)} counts as one answer. To accept each of its items, "
            "write them with ; between."
        )


def _about_unknown_tools(prompts: PromptTable, column: str) -> Iterator[str]:
    for at, prompt in enumerate(prompts):
        names = {function_of(tool)["name"] for tool in prompt.tools}
        with suppress(PromptError):  # That row fails later, with its reason.
            unknown = set(tool_targets("tool", lookup(prompt.columns, column))) - names - {NO_CALL}
            if names and unknown:
                yield f"The target {quoted(min(unknown), 40)} of prompt {at} is none of its tools. Check its spelling."
                return


def _open_targets(prompts: PromptTable, column: str) -> Iterator[str]:
    for prompt in prompts:
        with suppress(PromptError):  # That row fails later, with its reason.
            yield from answers_in(lookup(prompt.columns, column))
