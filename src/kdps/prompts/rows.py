"""From input rows to prompts: which column holds the prompt, and whether it is text or chat."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

from kdps.errors import KdpsError
from kdps.prompts.shapes import shaped_prompt, without_answers
from kdps.store.records import Messages, Prompt

# A column named outright comes first. Among the others kdps doesn't guess.
_OUTRIGHT = ("prompt", "prompts")
PROMPT_COLUMNS = (
    *_OUTRIGHT,
    "messages",
    "question",
    "instruction",
    "text",
    "input",
    "query",
    "goal",
    "document",
)


def fold(name: str) -> str:
    return name.strip().casefold()


def to_prompts(rows: Sequence[tuple[str, Any]], name: str, column: str | None) -> list[Prompt]:
    """Each row comes with its place, and is text, a list of messages, or a mapping of columns."""
    keys = list(dict.fromkeys(str(key) for _, row in rows if isinstance(row, Mapping) for key in row))
    if column is not None and not keys:
        raise KdpsError(f"{name} has no columns, so --column {column!r} can't apply. Leave it out.")
    if column is None and not any(fold(key) in (*_OUTRIGHT, "messages") for key in keys):
        shaped = [shaped_prompt(row) if isinstance(row, Mapping) else None for _, row in rows]
        if any(text is not None for text in shaped):
            pairs = zip(rows, shaped, strict=True)
            rows = [
                (at, {**row, "prompt": text} if isinstance(row, Mapping) else row)
                for (at, row), text in pairs
            ]
            keys = ["prompt"]
    chosen = _prompt_column(keys, name, column) if keys else "prompt"
    return [_prompt(place, row, chosen) for place, row in rows]


def shortened(prompt: Prompt, max_chars: int) -> Prompt:
    """With its text, or its last message, cut to that many characters."""
    text = prompt.text[:max_chars]
    messages = prompt.messages and [*prompt.messages[:-1], {**prompt.messages[-1], "content": text}]
    return Prompt(text, messages, prompt.columns)


def _prompt_column(keys: list[str], name: str, column: str | None) -> str:
    if column in keys:
        return str(column)
    listing = ", ".join(repr(key[:40]) for key in keys[:30])
    for names in [(fold(column),)] if column is not None else [_OUTRIGHT, PROMPT_COLUMNS]:
        found = [key for key in keys if fold(key) in names]
        if len(found) == 1:
            return found[0]
        if found:
            either = " or ".join(map(repr, found))
            raise KdpsError(f"In {name}, {either} could be the prompt. Choose with --column from: {listing}.")
    if column is not None:
        raise KdpsError(f"{name} has no column {column!r}. Choose with --column from: {listing}.")
    if set(keys) == {"role", "content"}:
        raise KdpsError(f"{name} is one conversation, not a list of prompts. Wrap it in a list.")
    raise KdpsError(
        f"{name} has no column called 'prompt'. Add a header that names it, or choose with --column from: {listing}."
    )


def _prompt(place: str, row: Any, column: str) -> Prompt:
    columns = {str(key): item for key, item in row.items()} if isinstance(row, Mapping) else {column: row}
    value = columns.pop(column, None)
    if value is None and isinstance(columns.get("messages"), list):  # Text and chat rows in one file.
        column, value = "messages", columns.pop("messages")
    if fold(column) == "messages" and isinstance(value, str) and value.lstrip().startswith("["):
        try:
            value = json.loads(value)
        except ValueError as error:
            raise KdpsError(f"{place}: the messages are not valid JSON ({error}). Mend that cell.") from error

    if value is None or (isinstance(value, float) and math.isnan(value)):
        prompt = Prompt("", None, columns)
    elif isinstance(value, str):
        prompt = Prompt(value, None, columns)
    elif isinstance(value, list | tuple):
        whole = _messages(place, value)
        messages = without_answers(whole)
        prompt = Prompt(messages[-1]["content"] if messages else "", messages, {"messages": whole, **columns})
    else:
        raise KdpsError(
            f"{place}: a prompt must be text or a list of messages, not {str(value)[:40]}. Put it in quotes."
        )
    try:
        json.dumps([prompt.text, prompt.columns], ensure_ascii=False, default=str).encode()
    except UnicodeEncodeError as error:
        raise KdpsError(
            f"{place}: holds half of a character (a lone surrogate). Mend or remove it."
        ) from error
    return prompt


def _messages(place: str, turns: Sequence[Any]) -> Messages:
    messages = []
    for turn in turns:
        role, content = (turn.get("role"), turn.get("content")) if isinstance(turn, Mapping) else (None, None)
        if isinstance(content, list) and all(isinstance(p, Mapping) and "text" in p for p in content):
            content = "".join(str(part["text"]) for part in content)
        if not isinstance(role, str) or not isinstance(content, str):
            raise KdpsError(f'{place}: each message must be like {{"role": "user", "content": "some text"}}.')
        messages.append({**turn, "content": content})
    return messages
