"""Where prompts come from."""

import json
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from importlib import resources
from itertools import islice
from pathlib import Path
from typing import Any, TypeAlias

from kdps.errors import KdpsError
from kdps.prompts.corpora import CORPORA, corpus_rows, is_corpus
from kdps.prompts.decoding import decode, split_lines
from kdps.prompts.formats import Rows, csv_rows, json_rows, text_rows
from kdps.prompts.rows import shortened, to_prompts
from kdps.store.records import Prompt
from kdps.store.settings import Selection

Source: TypeAlias = str | os.PathLike[str] | Iterable[Any]

_ENDINGS = ".txt, .jsonl, .json, .csv or .tsv"


def read_prompts(source: Source, selection: Selection, notify: Callable[[str], None]) -> list[Prompt]:
    """Read a file, a Hub data set, `-` for standard input, the `demo` prompts, or a Python iterable."""
    column, limit, max_chars = selection.column, selection.limit, selection.max_chars
    if isinstance(source, str) and is_corpus(source) and not Path(source).is_file():
        if limit is None:
            notify(
                f"There is no file {source}, so all of that Hub data set is read. --limit takes its first rows."
            )
        name, rows = source, corpus_rows(source)
    elif isinstance(source, str | os.PathLike):
        name, rows = _open(os.fspath(source), column, notify)
    elif isinstance(source, Mapping | bytes) or not isinstance(source, Iterable):
        raise KdpsError(f"The prompts must be a list or the path of a file, not a {type(source).__name__}.")
    else:
        as_dicts = getattr(source, "to_dict", None) if hasattr(source, "iterrows") else None
        items = as_dicts("records") if as_dicts else source  # A pandas frame would yield its column names.
        name, rows = "the list", ((f"Item {at} of the list", row) for at, row in enumerate(items))
    found = list(islice(rows, limit))
    if not found:
        raise KdpsError(f"There are no prompts in {name}. Give at least one.")
    prompts = to_prompts(found, name, column)
    return prompts if max_chars is None else [shortened(prompt, max_chars) for prompt in prompts]


def _open(name: str, column: str | None, notify: Callable[[str], None]) -> tuple[str, Rows]:
    if name == "-":
        name = "standard input"
        text = decode(sys.stdin.buffer.read(), name, notify)
        return name, json_rows(text, name) if _starts_with_json(text) else text_rows(text, name)
    if name == "demo" and not Path(name).is_file():
        return name, csv_rows(
            resources.files(__package__).joinpath("demo.csv").read_text("utf-8"), name, column
        )

    try:
        data = Path(name).read_bytes()
    except (OSError, ValueError) as error:
        raise KdpsError(
            f"Can't read the prompt file {name[:200]!r}: {getattr(error, 'strerror', error)}. "
            f"Give a {_ENDINGS} file, - for standard input, a Hub data set or one of {', '.join(CORPORA)}; "
            "in Python also a list."
        ) from error
    ending = Path(name.lower().removesuffix(".gz")).suffix
    if ending in (".csv", ".tsv"):
        return name, csv_rows(decode(data, name, notify), name, column)
    parsers = {
        "": text_rows,
        ".txt": text_rows,
        ".jsonl": json_rows,
        ".ndjson": json_rows,
        ".json": json_rows,
    }
    if ending not in parsers:
        raise KdpsError(f"kdps doesn't read {ending} files such as {name}. Save the prompts as {_ENDINGS}.")
    return name, parsers[ending](decode(data, name, notify), name)


def _starts_with_json(text: str) -> bool:
    first = split_lines(text.lstrip()[: 2**24])[0]
    try:
        return first.startswith(("{", "[{")) and bool(json.loads(first))
    except (ValueError, RecursionError):
        return first.startswith('{"')
