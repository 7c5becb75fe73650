"""Next-token distributions (*tables*) along a response, whole or top logprobs, and their KL."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np
import torch
from torch import Tensor

from kdps.models.devices import download
from kdps.models.interface import NO_PENALTIES, Penalties
from kdps.models.penalising import along, penalise
from kdps.models.prefixes import Tokens
from kdps.models.scoring.interface import Divergence
from kdps.models.scoring.layer import OutputLayer

LISTED = 64  # Tokens in a table that isn't whole.
CHUNK = 2**23 - 2**20  # Logprobs at a time on a CPU, where larger blocks are always fresh memory.
GPU_CHUNK = 2**26
LEAST_REST = 1e-5  # Residual mass that rounding may hide. Adding it only lowers a bound.
# A rival's probability for all the tokens that it lacks. At 0, mere padding would give infinite KL.
LACKING = 1e-30
MOST_KL = 1e4  # Stands for infinity, where the rival rules a token out.


@dataclass(frozen=True)
class WholeTables:
    """Hidden `states` [positions, hidden], from which the layer gives every log-probability back.

    The `penalties` need the `prompt` and the `response`.
    """

    states: Tensor
    layer: OutputLayer
    penalties: Penalties = NO_PENALTIES
    prompt: Tokens = ()
    response: Tokens = ()

    def __len__(self) -> int:
        return len(self.states)

    @property
    def size(self) -> int:
        return len(self.layer.weight)

    def logprobs(self, rows: slice) -> Tensor:
        logits = self.layer.logits(self.states[rows])
        if self.penalties:
            penalise(logits, self.penalties, along(self.prompt, self.response)[rows])
        return torch.log_softmax(logits, dim=1, out=logits)


@dataclass(frozen=True)
class TopTables:
    """The likeliest `tokens` [positions, listed] with their `values`, of `size` tokens in all."""

    tokens: Tensor
    values: Tensor
    size: int

    @classmethod
    def of(cls, tables: Sequence[Mapping[int, float]], size: int) -> Self:
        """Stack top logprobs, padded with their first entry. A server's ids may exceed `size`."""
        longest = max(map(len, tables))
        entries = [
            [*table.items()] + [next(iter(table.items()))] * (longest - len(table)) for table in tables
        ]
        tokens, values = (
            torch.tensor([[entry[part] for entry in row] for row in entries]) for part in (0, 1)
        )
        return cls(tokens, values, max(size, int(tokens.max()) + 1))

    def __len__(self) -> int:
        return len(self.tokens)

    def logprobs(self, rows: slice) -> Tensor:
        """[rows, size], with −∞ for the tokens that aren't listed."""
        tokens = self.tokens[rows]
        return torch.full((len(tokens), self.size), -torch.inf).scatter_(1, tokens, self.values[rows])


Tables: TypeAlias = WholeTables | TopTables


def divergence(first: Tables, rival: Tables, device: torch.device) -> Divergence | None:
    """How the rival's tables differ from the first's. None if either is not a distribution."""
    is_whole = isinstance(first, WholeTables) and isinstance(rival, WholeTables)
    step = max(1, (CHUNK if device.type == "cpu" else GPU_CHUNK) // max(first.size, rival.size))
    chunks = []
    for start in range(0, len(first), step):
        p, q = (tables.logprobs(slice(start, start + step)).to(device) for tables in (first, rival))
        p_top, p_best = p.max(dim=1)
        q_top, q_best = q.max(dim=1)
        gaps = p_top - p.gather(1, q_best.clamp(max=first.size - 1)[:, None])[:, 0]
        gaps.masked_fill_(q_best >= first.size, torch.inf)
        leads = [_lead(each, p_best) for each in (p, q)]
        shared = min(first.size, rival.size)  # The rest is padding, or tokens added to one model.
        lacking = p[:, shared:].exp().sum(dim=1)
        if is_whole:
            kl = _kl(p[:, :shared], q[:, :shared]) + torch.xlogy(lacking, lacking / LACKING)
        else:
            kl = _least_kl(p[:, :shared], q[:, :shared])
        parts = [kl.clamp(0, MOST_KL), gaps, lacking, p_top + q_top, p_best.float(), q_best.float(), *leads]
        chunks.append(torch.stack(parts))  # Ids are exact to 2²⁴.
    found = download(torch.cat(chunks, dim=1))()
    kls, first_gaps, lacked, tops = found[:4]
    if not np.isfinite(tops).all():
        return None
    first_best, rival_best = found[4:6].astype(np.int64).tolist()
    is_bound = not is_whole or bool(lacked.max() > LEAST_REST)
    before, after = found[6:].min(axis=1).tolist()
    return Divergence(kls.tolist(), is_bound, first_best, rival_best, first_gaps.tolist(), (before, after))


def _lead(logprobs: Tensor, tokens: Tensor) -> Tensor:
    """Each row's log-probability of its token, minus that of the best other one."""
    places = tokens.clamp(max=logprobs.shape[1] - 1)[:, None]
    own = logprobs.gather(1, places)
    others = logprobs.scatter_(1, places, -torch.inf).amax(dim=1)
    logprobs.scatter_(1, places, own)
    return (own[:, 0] - others).masked_fill_(tokens >= logprobs.shape[1], -torch.inf)


def _kl(p: Tensor, q: Tensor) -> Tensor:
    """KL(p ‖ q) for each row of log-probabilities, which this overwrites."""
    ratios = torch.sub(p, q, out=q) if q.is_contiguous() else p - q
    return ratios.mul_(p.exp_()).nansum(dim=1)  # NaN is 0 × ∞: a token that p rules out.


def _least_kl(p: Tensor, q: Tensor) -> Tensor:
    """A lower bound on KL: tokens that either table omits are merged, which never raises it."""
    unlisted = p.isinf() | q.isinf()
    p = p.masked_fill(unlisted, -torch.inf)
    q = q.masked_fill(unlisted, -torch.inf)
    p_rest, q_rest = ((1 - each.exp().sum(dim=1)).clamp(min=0) for each in (p, q))
    return _kl(p, q) + torch.xlogy(p_rest, p_rest / (q_rest + LEAST_REST))
