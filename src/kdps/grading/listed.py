"""Writes each row's choices into its prompt, where `--template` asks for them."""

from contextlib import suppress
from dataclasses import replace

from kdps.errors import PromptError
from kdps.grading.choices import choices_of, listing_of, with_choice_columns
from kdps.prompts.template import built
from kdps.settings.measuring import Settings
from kdps.settings.selection import Selection
from kdps.store.prompt_table import PromptTable
from kdps.store.records import Prompt


def with_listed_choices(prompts: PromptTable, selection: Selection, settings: Settings) -> PromptTable:
    if not settings.lists_choices:
        return prompts
    rows = (prompt.columns for prompt in prompts)
    # The run itself gives any notice.
    settings = with_choice_columns(settings, prompts.column_names, rows, lambda notice: None)

    def listed(prompt: Prompt) -> Prompt:
        with suppress(PromptError):  # That row fails later, with its reason.
            listing = str(listing_of(choices_of(settings, prompt.columns)))
            text = built(selection.template or "", prompt.columns, listing)
            return replace(prompt, text=text[: selection.max_chars])
        return prompt

    return PromptTable.of(map(listed, prompts))
