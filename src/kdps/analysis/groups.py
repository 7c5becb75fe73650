"""The groups of prompts that `--by COLUMN` makes."""

import json

from kdps.errors import KdpsError
from kdps.store.prompt_table import PromptTable
from kdps.store.records import Prompt

MOST_GROUPS = 100


def group_of(prompt: Prompt, by: str) -> str:
    value = prompt.columns.get(by)
    return "" if value is None else value if isinstance(value, str) else json.dumps(value)


def check_groups(prompts: PromptTable, by: str | None) -> None:
    if by is None:
        return
    if by not in (columns := prompts.column_names):
        raise KdpsError(f"The prompts have no column {by!r}. Give --by one of {columns}, or leave it out.")
    if len({group_of(prompt, by) for prompt in prompts}) > MOST_GROUPS:
        raise KdpsError(f"The column {by!r} has over {MOST_GROUPS} values. Give --by one with fewer.")
