"""Keeps an endpoint's replies as they arrive, so that none is paid for twice."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypedDict

from kdps.errors import KdpsError
from kdps.store.files import disk_errors

REPLIES = "replies.sqlite"
REPLY_FILES = (REPLIES, f"{REPLIES}-wal", f"{REPLIES}-journal")
# An exclusive lock spares the log its shared memory, which a network drive lacks.
_SETUP = """
    PRAGMA locking_mode = EXCLUSIVE;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS replies (request TEXT, number INTEGER, reply TEXT, PRIMARY KEY (request, number));
    CREATE TABLE IF NOT EXISTS notes (name TEXT PRIMARY KEY, value TEXT);
"""


class Usage(TypedDict):
    """The `requests` that were answered, and their tokens as the endpoint counts them."""

    requests: int
    prompt_tokens: int
    completion_tokens: int
    filtered: int  # Replies that a content filter withheld.
    malformed: int  # Replies with a call that couldn't be parsed.
    unknown: int  # Replies that ended in a way that kdps doesn't know.
    unknown_reasons: list[str]  # What the endpoint said of those.
    unknown_marks: list[str]  # Those that replies began with, and that may hold a thought.
    answered_by: list[str]  # The models and providers that the responses named.


class ReplyStore:
    """Replies by their request's digest and their number, and notes about the endpoint."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / REPLIES
        with self._guarded():
            self._database = sqlite3.connect(self._path, timeout=0)
            self._database.executescript(_SETUP)

    def replies(self, request: str, numbers: range) -> list[tuple[int, Any]]:
        query = "SELECT number, reply FROM replies WHERE request = ? AND number >= ? AND number < ?"
        with self._guarded():
            rows = self._database.execute(query, (request, numbers.start, numbers.stop)).fetchall()
        return [(number, json.loads(reply)) for number, reply in rows]

    def note(self, name: str) -> Any:
        with self._guarded():
            row = self._database.execute("SELECT value FROM notes WHERE name = ?", (name,)).fetchone()
        return row and json.loads(row[0])

    def save(self, notes: Mapping[str, object], replies: Iterable[tuple[str, int, object]] = ()) -> None:
        rows = [(request, number, json.dumps(reply)) for request, number, reply in replies]
        with self._guarded(), self._database:
            self._database.executemany("INSERT OR IGNORE INTO replies VALUES (?, ?, ?)", rows)
            named = [(name, json.dumps(value)) for name, value in notes.items()]
            self._database.executemany("INSERT OR REPLACE INTO notes VALUES (?, ?)", named)

    def close(self) -> None:
        with self._guarded():
            self._database.close()

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise KdpsError(
                f"Can't use {self._path} ({error}). Check that the disk has room and no other kdps is using it. "
                "If it is damaged, move it away, and its replies are asked for again."
            ) from error


def remove_replies(folder: Path) -> None:
    with disk_errors(folder):
        for name in REPLY_FILES:
            (folder / name).unlink(missing_ok=True)
