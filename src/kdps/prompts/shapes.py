"""The row shapes of well-known corpora, whose prompt is not simply one column."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from kdps.cells import fold, lookup, structured
from kdps.store.records import Messages

# A column with one of these names wins. kdps doesn't guess between several of the others.
OUTRIGHT = ("prompt", "prompts")
PROMPT_COLUMNS = (
    *OUTRIGHT,
    "messages",
    "question",
    "instruction",
    "text",
    "input",
    "query",
    "goal",
    "document",
)
# The text that a question is about.
CONTEXT_COLUMNS = ("body", "context", "passage", "paragraph", "story", "article")
DIALOGUE_COLUMNS = ("conversations", "turns")
_ROLES = {
    "human": "user",
    "gpt": "assistant",
    "chatgpt": "assistant",
    "bard": "assistant",
    "bing": "assistant",
}
_FIRST_HUMAN_TURN = re.compile(r"\s*Human: ?(.*?)(?:\n\nAssistant:|\Z)", re.DOTALL)


def shaped_prompt(row: Mapping[str, object]) -> object:
    """The prompt of an HH-RLHF, Alpaca, ShareGPT, MT-Bench or OpenBookQA row, or else None."""
    chosen = row.get("chosen")
    turn = _FIRST_HUMAN_TURN.match(chosen) if isinstance(chosen, str) else None
    if turn:
        return turn[1]
    instruction = row.get("instruction")
    if isinstance(instruction, str) and ("input" in row or "instances" in row):
        instances = row.get("instances")
        holder = instances[0] if isinstance(instances, list) and instances else row
        extra = holder.get("input") if isinstance(holder, Mapping) else None
        if isinstance(extra, str) and extra.strip():
            return f"{instruction}\n\n{extra}"
        return instruction
    stem = lookup(row, "question.stem") or row.get("question_stem")
    if isinstance(stem, str):
        return stem
    if any(fold(str(name)) in PROMPT_COLUMNS for name in row):
        return None
    return next(filter(None, (dialogue_in(row.get(name)) for name in DIALOGUE_COLUMNS)), None)


def dialogue_in(cell: object) -> object:
    """The cell's messages, or None. If it has only the user's turns, just the first is usable."""
    turns = structured(cell)
    if not isinstance(turns, list) or not turns:
        return None
    return turns[0] if isinstance(turns[0], str) else turns


def as_message(turn: object) -> object:
    """A ShareGPT turn as a chat message. Anything else stays as it is."""
    if not isinstance(turn, Mapping) or "role" in turn or not isinstance(turn.get("from"), str):
        return turn
    speaker = turn["from"].lower()
    return {"role": _ROLES.get(speaker, speaker), "content": turn.get("value")}


def without_last_reply(messages: Messages) -> Messages:
    """Drop the final reply that a training example has, since the model is to write it."""
    end = len(messages)
    while end and messages[end - 1]["role"] == "assistant":
        end -= 1
    return messages[:end]


def questions_in(item: Any) -> list[object]:
    """A row for each question of an article in SQuAD's own files. Any other item is one row."""
    with suppress(LookupError, TypeError):
        rows = [
            {"title": item.get("title"), "context": paragraph["context"], **question}
            for paragraph in item["paragraphs"]
            for question in paragraph["qas"]
        ]
        if rows:
            return list(rows)
    return [item]
