"""Where prompts come from."""

import io
import os
import sys
from collections.abc import Iterable, Mapping
from importlib import resources
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

from kdps.errors import KdpsError, Notify
from kdps.options.groups import Selection
from kdps.prompts.bfcl import ANSWERS_FOLDER, with_answers
from kdps.prompts.corpora import CORPORA, corpus_rows, is_corpus
from kdps.prompts.files.decoding import decode, unpacked
from kdps.prompts.files.delimited import csv_rows
from kdps.prompts.files.formats import json_rows, parquet_rows, starts_with_json, text_rows
from kdps.prompts.harness import without_other_filters
from kdps.prompts.limits import check_size
from kdps.prompts.rows import Rows, to_prompts, wanted_columns
from kdps.store.prompt_table import PromptTable

Source: TypeAlias = str | os.PathLike[str] | Iterable[object]

_ENDINGS = ".txt, .csv, .tsv, .json, .jsonl, .parquet or .xlsx"


def read_prompts(source: Source, selection: Selection, notify: Notify) -> PromptTable:
    """Read a file, a Hub data set, `-` for standard input, the `demo` prompts, or an iterable."""
    if isinstance(source, str) and is_corpus(source) and not Path(source).is_file():
        if selection.limit is None:
            notify(
                f"There is no file {source}, so all of that Hub data set is read. --limit takes its first rows."
            )
        name = source
        rows = corpus_rows(source)
    elif isinstance(source, str | os.PathLike):
        name = "standard input" if source == "-" else os.fspath(source)
        rows = _parse(unpacked(_read(source), name), name, selection, notify)
        answers = Path(source).parent / ANSWERS_FOLDER / Path(source).name
        if answers.is_file():
            rows = with_answers(rows, _parse(_read(answers), str(answers), selection, notify))
    elif isinstance(source, Mapping | bytes) or not isinstance(source, Iterable):
        raise KdpsError(f"The prompts must be a list or the path of a file, not a {type(source).__name__}.")
    else:
        items: Any = source
        if hasattr(items, "iterrows") and hasattr(items, "to_dict"):
            items = items.to_dict("records")  # A pandas frame would yield its column names.
        name = "the list"
        rows = ((f"Item {at} of the list", row) for at, row in enumerate(items))
    rows = islice(without_other_filters(rows), selection.limit)
    return PromptTable.of(to_prompts(rows, name, selection, notify))


def _read(source: str | os.PathLike[str]) -> bytes:
    if source == "-":
        return _read_stream(sys.stdin.buffer, "Standard input")
    path = Path(source)
    try:
        if source == "demo" and not path.is_file():
            return resources.files(__package__).joinpath("demo.csv").read_bytes()
        check_size(path.stat().st_size, str(path))
        with path.open("rb") as file:
            return _read_stream(file, str(path))
    except (OSError, ValueError) as error:
        raise KdpsError(
            f"Can't read the prompt file {str(path)[:200]!r}: {getattr(error, 'strerror', error)}. "
            f"Give a {_ENDINGS} file, - for standard input, a Hub data set or one of {', '.join(CORPORA)}; "
            "in Python also a list."
        ) from error


def _read_stream(stream: BinaryIO, name: str) -> bytes:
    """All of the stream, checking the size as it grows, since a pipe doesn't tell it beforehand."""
    data = io.BytesIO()
    while piece := stream.read(2**20):
        check_size(data.tell() + data.write(piece), name)
    return data.getvalue()


def _parse(data: bytes, name: str, selection: Selection, notify: Notify) -> Rows:
    """The file's rows. A binary format is known by its first bytes, whatever the file is called."""
    ending = Path(name.lower().removesuffix(".gz")).suffix
    wanted = wanted_columns(selection)
    if ending == ".parquet" or (data.startswith(b"PAR1") and data.endswith(b"PAR1")):
        return parquet_rows(data, name)
    if ending == ".xlsx" or (data.startswith(b"PK\3\4") and b"xl/workbook" in data):
        from kdps.prompts.files.workbooks import workbook_rows

        return workbook_rows(data, name, wanted, notify)
    if ending not in ("", ".txt", ".csv", ".tsv", ".json", ".jsonl", ".ndjson"):
        raise KdpsError(f"kdps doesn't read {ending} files such as {name}. Save the prompts as {_ENDINGS}.")
    text = decode(data, name, selection.encoding, notify)
    if ending in (".csv", ".tsv") or (name == "demo" and not Path(name).is_file()):
        return csv_rows(text, name, wanted, notify)
    if "json" in ending or (not ending and starts_with_json(text)):
        return json_rows(text, name, wanted)
    return text_rows(text, name)
