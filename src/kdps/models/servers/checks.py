"""What is found out about a server at the start: that its scores are raw, and how exact they are."""

import math
from dataclasses import dataclass

import numpy as np

from kdps.errors import KdpsError, Notify
from kdps.models.interface import Sampler
from kdps.models.prefixes import Tokens
from kdps.models.servers.interface import Server, Table
from kdps.models.servers.remote import RemoteModel
from kdps.models.servers.rounding import logit_step

ENTRIES = 20
POSITIONS = 8
COMPARED = 2  # The likeliest tokens, which responses are made of.
LEAST_ERROR = 0.005  # Servers keep keys and values in 16 bits, and a repeated request needn't show that.
_SHARP = Sampler(temperature=0.25, top_k=1)


@dataclass(frozen=True)
class Findings:
    scores: list[float]  # On a fixed text. They stand in for the weights, which a server doesn't show.
    token_error: float


def examine(server: Server, model: RemoteModel, sample: Tokens, notify: Notify) -> Findings:
    """Check that the server's scores are raw, and measure their rounding.

    Each position is scored twice: by adding a token to the cache, and from scratch beside the others.
    """
    inputs = [sample[:end] for end in range(1, len(sample) + 1)][-POSITIONS:]
    stepwise = [server.tables([tokens], ENTRIES)[0] for tokens in inputs]
    together = model.afresh(inputs, ENTRIES)
    (sharpened,) = server.tables(inputs[-1:], ENTRIES, _SHARP)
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
    error = max(LEAST_ERROR, float(np.abs(first - second).max()))
    rounding = logit_step(stepwise)
    if rounding:
        dtype, step = rounding
        error = max(error, math.sqrt(2) * step)  # So that a gap between two tokens may be off by two steps.
        notify(
            f"The server rounds its logits to {dtype}, so a gap between two tokens may be off by {2 * step:g} nats. "
            f"{server.rounding_remedy}."
        )
    return Findings(first.round(4).ravel().tolist(), error)


def _is_distribution(table: Table, vocabulary: int) -> bool:
    """Whether the entries hold at most 1, and the tokens left out are enough to make up the rest."""
    with np.errstate(over="ignore"):
        chances = np.exp(list(table.values()))
    return bool(chances[1] > 0 and chances.sum() < 1.02 and chances.sum() + vocabulary * chances[-1] > 0.98)
