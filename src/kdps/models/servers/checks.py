"""What is found out about a server at the start: that its scores are raw, and how exact they are."""

import math
from dataclasses import dataclass

import numpy as np

from kdps.errors import KdpsError
from kdps.models.interface import Sampler
from kdps.models.prefixes import Tokens
from kdps.models.servers.interface import Server, Table
from kdps.models.servers.remote import RemoteModel

ENTRIES = 20
POSITIONS = 8
COMPARED = 2  # The likeliest tokens, which responses are made of.
LEAST_ERROR = 0.005  # Servers keep keys and values in 16 bits, and a repeated request needn't show that.
_SHARP = Sampler(temperature=0.25, top_k=1)


@dataclass(frozen=True)
class Findings:
    scores: list[float]  # On a fixed text. They stand in for the weights, which a server doesn't show.
    token_error: float


def examine(server: Server, model: RemoteModel, sample: Tokens) -> Findings:
    """Check that the server's scores are raw, and measure their rounding.

    Each position is scored twice: by adding a token to the cache, and from scratch beside the others.
    """
    inputs = [sample[:end] for end in range(1, len(sample) + 1)][-POSITIONS:]
    stepwise = [server.table(tokens, ENTRIES) for tokens in inputs]
    together = model.each(lambda tokens: server.table(tokens, ENTRIES, cached=False), inputs)
    sharpened = server.table(inputs[-1], ENTRIES, _SHARP)
    if min(map(len, [*stepwise, *together])) < COMPARED:
        raise KdpsError(f"This {server.kind} server gives no log-probabilities. {server.raw_remedy}.")
    first, second = (np.array([list(t.values())[:COMPARED] for t in ts]) for ts in (stepwise, together))
    if np.isnan(first).any():
        raise KdpsError("The server gives NaN logits on ordinary text. Check its weights, and its data type.")
    # Once top-k has left one token, a processed table gives the others no probability.
    raw = sum(map(math.isfinite, sharpened.values())) >= COMPARED
    if not raw or not all(_is_distribution(table, server.vocabulary) for table in stepwise):
        raise KdpsError(
            f"This {server.kind} server gives processed scores or logits, not the model's own log-probabilities. "
            f"{server.raw_remedy}."
        )
    error = max(LEAST_ERROR, float(np.abs(first - second).max()), min(map(_logit_step, stepwise)))
    return Findings(first.round(4).ravel().tolist(), error)


def _is_distribution(table: Table, vocabulary: int) -> bool:
    """Whether the entries hold at most 1, and the tokens left out are enough to make up the rest."""
    with np.errstate(over="ignore"):
        chances = np.exp(list(table.values()))
    return bool(chances[1] > 0 and chances.sum() < 1.02 and chances.sum() + vocabulary * chances[-1] > 0.98)


def _logit_step(table: Table) -> float:
    """The smallest difference that the table can show, or 0. Logits in 16 bits differ by multiples of one."""
    differences = np.diff([score for score in table.values() if math.isfinite(score)])
    for step in 2.0 ** -np.arange(9):
        if len(differences) >= 4 and np.abs(differences - (differences / step).round() * step).max() < 2e-5:
            return float(step)
    return 0.0
