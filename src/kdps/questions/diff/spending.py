"""What a comparison asks of its chat endpoints, and for how long it keeps their replies."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from kdps.errors import Notify
from kdps.questions.answers.question import Answers
from kdps.questions.diff.change.goal import goal_of
from kdps.questions.diff.question import GREEDY_TIMES
from kdps.questions.diff.versions import Version, odds_options
from kdps.runner.endpoint.costs import costs_told
from kdps.store.files import disk_errors
from kdps.store.replies import remove_replies

UNFINISHED = ".kdps-unfinished"  # It holds the draws for a prompt that left the comparison undecided, or 0.


class Spending:
    """An endpoint's model may have changed since the last verdict, so only an unfinished comparison reuses replies."""

    def __init__(self, out: Path, versions: Sequence[Version]) -> None:
        self._out, self._versions = out, versions
        self._most_draws = _most_draws(versions[0])

    @contextmanager
    def told(self, notify: Notify) -> Iterator[None]:
        """A context for the whole comparison."""
        endpoints = dict.fromkeys(each.spec.endpoint for each in self._versions if each.spec.endpoint)
        with ExitStack() as stack:
            for endpoint in endpoints:
                each = sum(
                    most_requests(self._versions, at)
                    for at, own in enumerate(self._versions)
                    if own.spec.endpoint is endpoint
                )
                stack.enter_context(costs_told(endpoint, len(self._versions[0].rows), each, notify))
            if endpoints:
                self._begin()
            yield

    def end(self, *, is_complete: bool, is_decided: bool) -> None:
        """A comparison with failed prompts goes on with the same command, and an undecided one with a larger budget."""
        mark = self._out / UNFINISHED
        with disk_errors(mark):
            if is_complete and is_decided:
                mark.unlink(missing_ok=True)
            elif is_complete and mark.exists():
                mark.write_text(str(self._most_draws))

    def _begin(self) -> None:
        mark = self._out / UNFINISHED
        with disk_errors(mark):
            tried = float(mark.read_text() or 0) if mark.exists() else math.inf
            if tried >= self._most_draws:
                remove_replies(self._out)
            self._out.mkdir(parents=True, exist_ok=True)
            mark.write_text("0")


def most_requests(versions: Sequence[Version], at: int) -> int:
    """For one prompt of that version. The first is compared with itself, and with every rival."""
    version, is_first = versions[at], at == 0
    most = GREEDY_TIMES if is_first else 1
    if version.options.with_moves:
        most += (1 + is_first) * Answers.most_requests(odds_options(version, at_endpoint=True), version.rows)
    if version.options.with_change:
        most += int(_most_draws(versions[0])) * (len(versions) - 1 if is_first else 1)
    return most


def _most_draws(first: Version) -> float:
    return goal_of(first.options, len(first.rows), at_endpoint=True).most_draws
