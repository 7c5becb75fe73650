"""What a comparison asks of its chat endpoints, and for how long it keeps each version's replies."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from kdps.errors import Notify
from kdps.questions.answers.question import Answers
from kdps.questions.diff.change.goal import goal_of
from kdps.questions.diff.question import GREEDY_TIMES
from kdps.questions.diff.versions import Version, odds_options
from kdps.sources.costs import costs_told
from kdps.store.files import disk_errors
from kdps.store.reply_store import ReplyStore, remove_replies

UNFINISHED = ".kdps-unfinished"  # It holds the draws for a prompt that left the comparison undecided, or 0.
# How the keys of a model with a tree begin: if unchanged files decide its replies, and if more does.
FROM_FILES = "files "
LIVE = "live "


class Spending:
    """A model may have changed unseen since the last verdict, unless files decide it.

    So only an unfinished comparison reuses the replies of any other.
    """

    def __init__(self, out: Path, versions: Sequence[Version], store: ReplyStore) -> None:
        self._out = out
        self._versions = versions
        self._store = store
        self._mark = out / UNFINISHED
        self._most_draws = _most_draws(versions[0])
        with disk_errors(self._mark):
            tried = float(self._mark.read_text() or 0) if self._mark.exists() else math.inf
        self.is_resumed = tried < self._most_draws

    @contextmanager
    def told(self, notify: Notify, first: str) -> Iterator[None]:
        """A context for the whole comparison. If that never begins its `first` run, it leaves nothing."""
        endpoints = dict.fromkeys(each.spec.endpoint for each in self._versions if each.spec.endpoint)
        with ExitStack() as stack:
            for endpoint in endpoints:
                its_own = [at for at, each in enumerate(self._versions) if each.spec.endpoint is endpoint]
                requests = sum(most_requests(self._versions, at) for at in its_own)
                stack.enter_context(costs_told(endpoint, len(self._versions[0].rows), requests, notify))
            made = [each for each in (self._out, *self._out.parents) if not each.exists()]
            with disk_errors(self._mark):
                self._out.mkdir(parents=True, exist_ok=True)
                if not self.is_resumed:
                    self._store.keep_only(FROM_FILES)
                self._mark.write_text("0")
            try:
                yield
            finally:
                if not (self._out / first).exists():
                    self._remove(made)

    def end(self, *, is_complete: bool, is_decided: bool) -> None:
        """At an endpoint, it goes on with the same command if prompts failed, or if undecided with more budget."""
        self._store.forget(LIVE)
        has_endpoint = any(each.spec.endpoint for each in self._versions)
        with disk_errors(self._mark):
            if not has_endpoint or (is_complete and is_decided):
                self._mark.unlink(missing_ok=True)
            elif is_complete:
                self._mark.write_text(str(self._most_draws))

    def _remove(self, folders: Sequence[Path]) -> None:
        self._store.close()
        remove_replies(self._out)
        with suppress(OSError):  # Another program may have put something there.
            self._mark.unlink()
            for folder in folders:
                folder.rmdir()


def most_requests(versions: Sequence[Version], at: int) -> int:
    """For one prompt of that version. The first is compared with itself, and with every rival."""
    version = versions[at]
    is_first = at == 0
    most = GREEDY_TIMES if is_first else 1
    if version.options.with_moves:
        most += (1 + is_first) * Answers.most_requests(
            odds_options(version.options, version.spec.settings, at_endpoint=True), version.rows
        )
    if version.options.with_change:
        most += int(_most_draws(versions[0]))
    return most


def _most_draws(first: Version) -> float:
    return goal_of(first.options, len(first.rows), at_endpoint=True).most_draws
