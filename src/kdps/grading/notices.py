"""What a user should know about their targets before a run starts."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from kdps.cells import lookup
from kdps.errors import PromptError
from kdps.escaping import quoted
from kdps.grading.rules import mistaken_targets_notice
from kdps.grading.targets import answers_in, is_literal, lists_several
from kdps.grading.tool_rules import doubt_about
from kdps.options.rule import traits_of
from kdps.store.prompt_table import PromptTable


def open_target_notices(rule: str, prompts: PromptTable, column: str) -> Iterator[str]:
    """Notices about how the targets in `column` are read, where there are no choices."""
    if traits_of(rule).reads_calls:
        yield from islice(_about_calls(prompts, column), 3)
        return
    notice = mistaken_targets_notice(rule, _open_targets(prompts, column))
    if notice:
        yield notice
    verdicts = (each for each in _open_targets(prompts, column) if each.strip(" .").lower() in ("yes", "no"))
    verdict = next(verdicts, None) if traits_of(rule).looks_for_target else None
    if verdict:
        yield (
            f"The target {quoted(verdict, 40)} is met only by a reply that has that word, wherever it stands. Ask for "
            '"yes or no" in such prompts, or put them in a file of their own and give --choices Yes,No.'
        )
    if any(lists_several(lookup(prompt.columns, column)) for prompt in prompts):
        yield f"Where a cell of {column!r} holds ; or |, each of its parts counts as a right answer too."
    cells = (lookup(prompt.columns, column) for prompt in prompts)
    literal = next((str(cell) for cell in cells if is_literal(cell) and "[" in str(cell)[:2]), None)
    if literal:
        yield (
            f"The target {quoted(literal, 40)} counts as one answer. To accept each of its items, "
            "write them with ; between."
        )


def _about_calls(prompts: PromptTable, column: str) -> Iterator[str]:
    for at, prompt in enumerate(prompts):
        with suppress(PromptError):  # That row fails later, with its reason.
            doubt = prompt.tools and doubt_about(lookup(prompt.columns, column), prompt.tools)
            if doubt:
                yield f"The target of prompt {at} {doubt}. Check how it is written."


def _open_targets(prompts: PromptTable, column: str) -> Iterator[str]:
    for prompt in prompts:
        with suppress(PromptError):  # That row fails later, with its reason.
            yield from answers_in(lookup(prompt.columns, column))
