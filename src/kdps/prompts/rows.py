"""From input rows to prompts: which column holds the prompt, and whether it is text or chat."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import TypeAlias

from kdps.cells import fold, is_missing, lookup, root_of
from kdps.errors import KdpsError, Notify
from kdps.options.groups import Selection
from kdps.options.parsing import parse_tools
from kdps.prompts.bfcl import ANSWERS, only_turn
from kdps.prompts.chats import OF_THE_RUN, messages_in, unwrapped, with_request
from kdps.prompts.harness import is_sample, sample_prompt
from kdps.prompts.limits import MOST_CHARACTERS, check_depth, check_size, too_long
from kdps.prompts.shapes import (
    CONTEXT_COLUMNS,
    DIALOGUE_COLUMNS,
    OUTRIGHT,
    PROMPT_COLUMNS,
    dialogue_in,
    shaped_prompt,
    without_last_reply,
)
from kdps.prompts.template import LISTING, built, fields_of
from kdps.store.records import Prompt

Rows: TypeAlias = Iterator[tuple[str, object]]
"""The location that errors name, and the row: text, messages, or a mapping of columns."""

DECIDED_WITHIN = 10_000  # The columns of this many rows decide which one holds the prompt.


def wanted_columns(selection: Selection) -> set[str]:
    """The folded column names that identify a header row."""
    if selection.template is not None:
        paths = fields_of(selection.template)
    elif selection.column is not None:
        paths = [selection.column]
    else:
        return {*PROMPT_COLUMNS, "chosen", *DIALOGUE_COLUMNS}
    return {fold(name) for path in paths for name in (path, root_of(path))}


def to_prompts(rows: Rows, name: str, selection: Selection, notify: Notify) -> Iterator[Prompt]:
    rows = ((place, unwrapped(row)) for place, row in rows)
    head = list(islice(rows, DECIDED_WITHIN))
    if not head:
        raise KdpsError(f"There are no prompts in {name}. Give at least one.")
    read = _reader([row for _, row in head], name, selection, notify)
    size = 0
    tools = None if selection.tools is None else parse_tools(selection.tools, "--tools")
    fields = fields_of(selection.template) if selection.template else []
    used = [fold(root_of(field)) for field in fields]
    _tell_of_requests([row for _, row in head if isinstance(row, Mapping)], used, notify)
    for place, row in chain(head, rows):
        check_depth(row, place)
        size += _checked_size(row, place)
        check_size(size, name)
        prompt = with_request(place, read(place, row), used)
        if tools is not None:
            prompt = prompt.with_tools(tools)
        if selection.max_chars is not None:
            prompt = prompt.with_text(prompt.text[: selection.max_chars])
        yield prompt


def _tell_of_requests(rows: Sequence[Mapping[str, object]], used: Sequence[str], notify: Notify) -> None:
    rows = [{fold(str(name)): cell for name, cell in row.items()} for row in rows]
    chats = [row for row in rows if "messages" in row]
    unheeded = [name for name in OF_THE_RUN if any(row.get(name) is not None for row in chats)]
    if unheeded:
        notify(
            f"The rows' {_listing(unheeded)} won't be used, since all prompts get the run's own options. "
            "Give those, such as --temperature and --max-new-tokens."
        )
    if not chats and "system" not in used and any(isinstance(row.get("system"), str) for row in rows):
        notify("Each row's 'system' is its system message. If it means something else, rename that column.")


def _reader(
    head: Sequence[object], name: str, selection: Selection, notify: Notify
) -> Callable[[str, object], Prompt]:
    mappings = [row for row in head if isinstance(row, Mapping)]
    column = selection.column
    keys = list(dict.fromkeys(str(key) for row in mappings for key in row))
    template = selection.template
    if template is not None:
        for field in fields_of(template):
            _check_field(keys or ["prompt"], name, field)

        def filled(place: str, row: object) -> Prompt:
            cells = _cells(row, "prompt")
            return Prompt(built(template, cells, place=place), None, cells)

        return filled
    if column is not None and not keys:
        raise KdpsError(f"{name} has no columns, so --column {column!r} can't apply. Leave it out.")
    if column is None and is_sample(head[0]):
        return _sample
    if (
        column is not None
        and column not in (*keys, root_of(column))
        and any(lookup(row, column) is not None for row in mappings)
    ):
        return lambda place, row: _nested_prompt(place, row, column)
    outright = column is not None or any(fold(key) in (*OUTRIGHT, "messages") for key in keys)
    if not outright and any(shaped_prompt(row) is not None for row in mappings):
        return _shaped
    chosen = _prompt_column(keys, name, column) if keys else "prompt"
    contexts = [key for key in keys if fold(key) in CONTEXT_COLUMNS]
    if column is None and fold(chosen) == "question" and contexts:
        notify(
            f"Each prompt is its row's {_listing(contexts)} and then its {chosen!r}. "
            f"For the question alone: --column {chosen}."
        )
        return lambda place, row: _in_context(place, _prompt(place, row, chosen), contexts)
    return lambda place, row: _prompt(place, row, chosen)


def _nested_prompt(place: str, row: object, path: str) -> Prompt:
    cells = _cells(row, "prompt")
    return _prompt(place, {**cells, path: lookup(cells, path)}, path)


def _shaped(place: str, row: object) -> Prompt:
    if isinstance(row, Mapping):
        row = {**row, "prompt": shaped_prompt(row)}
    return _prompt(place, row, "prompt")


def _in_context(place: str, question: Prompt, columns: Sequence[str]) -> Prompt:
    """The question after the text that it is about, which may be a list of passages."""
    cells = (question.columns.get(name) for name in columns)
    passages = [
        each
        for cell in cells
        for each in (cell if isinstance(cell, list) else [cell])
        if not is_missing(each)
    ]
    if not all(isinstance(each, str) for each in passages):
        raise KdpsError(
            f"{place}: {_listing(list(columns))} is not text. Build the prompt with --template, or take the "
            "question alone with --column."
        )
    texts = map(str, [*passages, question.text])
    return question.with_text("\n\n".join(text for text in texts if text.strip()))


def _sample(place: str, row: object) -> Prompt:
    if not is_sample(row):
        raise KdpsError(
            f"{place}: unlike the first row, this is no sample of lm-evaluation-harness. Remove it."
        )
    return sample_prompt(row)


def _checked_size(row: object, place: str) -> int:
    try:
        text = row if isinstance(row, str) else _json(row)
        text.encode()
    except UnicodeEncodeError as error:
        raise KdpsError(
            f"{place}: holds half of a character (a lone surrogate). Mend or remove it."
        ) from error
    if len(text) > MOST_CHARACTERS:
        raise too_long(place)
    return len(text)


_json = json.JSONEncoder(ensure_ascii=False, default=str, skipkeys=True).encode


def _listing(keys: list[str]) -> str:
    return ", ".join(repr(key[:40]) for key in keys[:30])


def _check_field(keys: list[str], name: str, field: str) -> None:
    found = [field] if field in keys else [key for key in keys if fold(key) == fold(field)]
    if len(found) > 1 or not (found or root_of(field) in keys):
        raise KdpsError(
            f"{name} has no column {field!r} for --template. Use one of {_listing(keys)}, "
            f"{LISTING} for the list of --choices, or write {{{{{field}}}}} for that text itself."
        )


def _cells(row: object, column: str) -> dict[str, object]:
    if isinstance(row, Mapping):
        return {str(key): item for key, item in row.items()}
    return {column: row}


def _prompt_column(keys: list[str], name: str, column: str | None) -> str:
    if column in keys:
        return str(column)
    listing = _listing(keys)
    candidates = [OUTRIGHT, PROMPT_COLUMNS] if column is None else [(fold(column),)]
    for names in candidates:
        found = [key for key in keys if fold(key) in names]
        if len(found) == 1:
            return found[0]
        if found:
            either = " or ".join(map(repr, found))
            raise KdpsError(f"In {name}, {either} could be the prompt. Choose with --column from: {listing}.")
    if column is not None:
        raise KdpsError(f"{name} has no column {column!r}. Choose with --column from: {listing}.")
    if set(keys) == {"role", "content"}:
        raise KdpsError(
            f"{name} is one conversation, not a list of prompts. Wrap it in a list, or give --column content."
        )
    raise KdpsError(
        f"{name} has no column called 'prompt'. Choose with --column from: {listing}. "
        "If the file has no header, give the column's number, as --column 1."
    )


def _prompt(place: str, row: object, column: str) -> Prompt:
    columns = _cells(row, column)
    value = columns.pop(column, None)
    if hasattr(value, "tolist"):  # pandas holds lists as arrays.
        value = value.tolist()
    if value is None and isinstance(columns.get("messages"), list):  # A file of text and chats.
        column = "messages"
        value = columns.pop("messages")
    if fold(column) == "messages" and isinstance(value, str) and value.lstrip().startswith("["):
        try:
            value = json.loads(value)
            check_depth(value, place)
            _checked_size(value, place)
        except (ValueError, RecursionError) as error:
            raise KdpsError(f"{place}: the messages are not valid JSON ({error}). Mend that cell.") from error

    if fold(column) in DIALOGUE_COLUMNS:
        value = dialogue_in(value) or value
    if is_missing(value):
        return Prompt("", None, columns)
    if isinstance(value, str):
        return Prompt(value, None, columns)
    if not isinstance(value, list | tuple):
        raise KdpsError(
            f"{place}: a prompt must be text or a list of messages, not {str(value)[:40]}. "
            "Put it in quotes, format its cell as text, or name a field inside it with --column."
        )
    if value and all(isinstance(turn, list) for turn in value):
        value = only_turn(place, value, columns)
        if "irrelevance" in str(columns.get("id")):  # No call is right, so no file has answers.
            columns.setdefault(ANSWERS, [])
    whole = messages_in(place, value)
    messages = without_last_reply(whole)
    text = messages[-1]["content"] if messages else ""
    return Prompt(text, messages, {"messages": whole, **columns})
