"""Times the engine on given tokens, with a set number of whole draws for each prompt, as `kdps answers` makes them."""

import math
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from benchmarks.machine import clock, useful_flops
from kdps.grading.rules import rule_for
from kdps.models.interface import OpenPrompt
from kdps.models.local.checks import examine, examine_rounded
from kdps.models.local.model import LocalModel
from kdps.models.local.sizing import choose_sizes
from kdps.models.prefixes import Tokens, shared_length
from kdps.models.tree.network import Network
from kdps.options.groups import Runtime
from kdps.search.dealing import seed_for
from kdps.search.scheduler import run_searches
from kdps.search.tasks import Job, Task
from kdps.sources.tree.drawing import Drawing, Start
from kdps.sources.tree.reader import Reader

SAMPLE = tuple(range(3, 27))  # For the check at load.


class Work(NamedTuple):
    """What to `start` for each prompt, and how many tokens that will hold."""

    start: Callable[[int, OpenPrompt], Task]
    reserve: int = 0


class Done(NamedTuple):
    """`flops` counts each node and each distinct token of the prompts once."""

    seconds: float
    nodes: int
    passes: int
    flops: float


def drawing(pieces: Sequence[str], draws: int, length: int) -> Work:
    """Draws that all run to that length, under a rule that looks for a name at each token and never finds it."""
    rule = rule_for("contains-target", {}, [], ["Ouagadougou Antananarivo"])
    reader = Reader(rule, length, lambda tokens: "".join(map(pieces.__getitem__, tokens)), pieces)

    def start(_: int, prompt: OpenPrompt) -> Task:
        starts = dict.fromkeys(range(draws), Start((), 0.0))
        made = Drawing(prompt, reader, None, seed_for(0, prompt.tokens))
        return Job(prompt, made.finish(starts, draws * length, length))

    return Work(start, draws * length)


class Engine:
    """A model that is checked before any clock starts."""

    def __init__(self, model: Any, *, rounds: bool = False) -> None:
        exact = Network(model)
        self._network = Network(model, rounds=rounds)
        self._findings = examine(exact, SAMPLE)
        if rounds:
            self._findings = examine_rounded(self._network, exact, self._findings, SAMPLE)
        if self._findings.forking or not self._findings.reach:
            raise SystemExit(f"The model is not on the fast path. {self._findings.reason}")
        self._sizes = choose_sizes(self._network, Runtime(), self._findings.slot_bytes)

    def time(self, prompts: Sequence[Tokens], work: Work, most_seconds: float = math.inf) -> Done:
        network, sizes, begun = self._network, self._sizes, []
        local = LocalModel(
            network, reach=self._findings.reach, slots=sizes.slots, batch_size=sizes.batch_size
        )

        def start(at: int, prompt: OpenPrompt) -> Task:
            begun.append(prompt.tokens)
            return work.start(at, prompt)

        began, nodes, passes = clock(network.device), 0, 0
        for count, _ in run_searches(local, enumerate(prompts), start, lambda _: work.reserve):
            nodes, passes = nodes + count, passes + 1
            if time.perf_counter() - began > most_seconds:
                break
        seconds, shared = clock(network.device) - began, shared_length(begun)
        read = shared + sum(len(prompt) - shared - 1 for prompt in begun)
        return Done(seconds, nodes, passes, useful_flops(network.model, nodes + read, nodes))
