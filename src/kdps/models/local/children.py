"""From logits to the children that matter, in batched tensor operations and without sorting the vocabulary.

Every shape is known on the host beforehand, so the device is never asked a question until the results are
fetched in one copy.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from kdps.arrays import Ints
from kdps.models.devices import upload
from kdps.models.interface import Children, Draws, Given, Top, Wanted
from kdps.models.local.sampling import draw, draw_chances

# Logits handled at a time: on a CPU few enough to stay in cache, on a GPU enough to hide the launches.
CPU_CHUNK = 2**21
GPU_CHUNK = 2**24


def choose_children(logits: Tensor, wanted: Sequence[Wanted], extra: Tensor) -> tuple[list[Children], Tensor]:
    """Answer each row of `logits`. `extra` comes to the host in the same copy, and is returned."""
    chunks = list(_chunks(wanted, logits))
    tables = []  # Each [rows, 2 × count + 1]: tokens, their log-probabilities, and the bound on the rest.
    for rows, count in chunks:
        logprobs = logits.index_select(0, upload(np.array(rows), logits.device)).float().log_softmax(dim=1)
        tokens, values, rest = _answer(logprobs, [wanted[row] for row in rows], count)
        tables.append(torch.cat([tokens.float(), values, rest], dim=1).flatten())  # Ids are exact to 2²⁴.

    parts = [*tables, extra.to(logits.device, torch.float32).flatten()]
    *fetched, extra_here = torch.cat(parts).cpu().split([len(part) for part in parts])
    answers = {}
    for (rows, count), flat in zip(chunks, fetched, strict=True):
        table = flat.numpy().reshape(len(rows), -1)
        ids, rests = table[:, :count].astype(np.int64), table[:, -1].tolist()
        for at, row in enumerate(rows):
            asked = None if isinstance(want := wanted[row], Top) else len(_numbers(want))  # Without padding.
            answers[row] = Children(ids[at, :asked], table[at, count:-1][:asked], rests[at])
    return [answers[row] for row in range(len(wanted))], extra_here.view(extra.shape)


def _answer(logprobs: Tensor, wanted: Sequence[Wanted], count: int) -> tuple[Tensor, Tensor, Tensor]:
    """Tokens and log-probabilities [rows, count], and the bound on the rest [rows, 1]."""
    first = wanted[0]
    if isinstance(first, Top):
        values, tokens = _top(logprobs, count)
        rest = values.amin(dim=1, keepdim=True)
        return tokens, values, rest - torch.inf if count == logprobs.shape[1] else rest
    padded = [np.resize(_numbers(want), count) for want in wanted if not isinstance(want, Top)]
    tokens = upload(np.stack(padded), logprobs.device)
    if isinstance(first, Draws):
        tokens = draw(
            logprobs, first.sampler, tokens, np.array([w.floor for w in wanted if isinstance(w, Draws)])
        )
    values = logprobs.gather(1, tokens)
    broken = values[:, :1].isnan()
    if isinstance(first, Given) and first.sampler:
        values = draw_chances(logprobs, first.sampler, tokens).log()
    rest = logprobs.scatter_(1, tokens, -torch.inf).amax(dim=1, keepdim=True)
    return tokens, values, rest.masked_fill_(broken, torch.nan)


def _top(values: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Like `topk` on each row, but for a small count several times faster on a CPU.

    The row is folded into columns. The top values all lie in the `count` columns with the highest maxima.
    """
    fold = min(64, 2 ** ((values.shape[1] // count).bit_length() // 2))
    if fold < 4:
        return values.topk(count, dim=1, sorted=False)
    width = values.shape[1]
    if width % fold:
        values = pad(values, (0, -width % fold), value=-torch.inf)
    folded = values.view(len(values), fold, -1)
    columns = folded.amax(dim=1).topk(count, dim=1, sorted=False).indices
    best, places = (
        folded.gather(2, columns[:, None].expand(-1, fold, -1)).flatten(1).topk(count, sorted=False)
    )
    return best, places // count * folded.shape[2] + columns.gather(1, places % count)


def _numbers(wanted: Draws | Given) -> Ints:
    return wanted.uniforms if isinstance(wanted, Draws) else wanted.tokens


def _chunks(wanted: Sequence[Wanted], logits: Tensor) -> Iterator[tuple[list[int], int]]:
    """Rows that ask alike and are handled together, with the number of children that each of them gets."""
    vocabulary = logits.shape[1]
    alike: dict[tuple[int, object], list[int]] = defaultdict(list)
    for row, want in enumerate(wanted):
        if isinstance(want, Top):
            alike[min(_round_up(want.count), vocabulary), Top].append(row)
        else:
            alike[_round_up(len(_numbers(want))), (type(want), want.sampler)].append(row)
    elements = CPU_CHUNK if logits.device.type == "cpu" else GPU_CHUNK
    for (count, _), rows in alike.items():
        size = max(1, elements // max(vocabulary, count))
        for start in range(0, len(rows), size):
            yield rows[start : start + size], count


def _round_up(count: int) -> int:
    """The count rounded up to 8, 32, 128 and so on, which leaves few shapes. A large one changes little."""
    if count > 2048:
        return -(-count // 2048) * 2048
    return max(8, 1 << ((count - 1).bit_length() | 1))
