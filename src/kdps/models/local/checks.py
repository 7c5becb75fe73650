"""What is found out about a model at load: how far a tree is right for it, and how exact its arithmetic is."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedConfig

from kdps.errors import KdpsError, first_line
from kdps.models.checkpoints.adapters import needs_own_forward
from kdps.models.devices import is_out_of_memory
from kdps.models.interface import OpenPrompt
from kdps.models.prefixes import Tokens
from kdps.models.tree.network import Network, PlainNetwork
from kdps.models.tree.passes import Asked, Tree

UNLIMITED = 2**62
BATCH_DEPENDENT = "its scores depend on the other prompts in a batch, so each sequence runs alone"
LIKELY = 5  # Errors are measured on each position's likeliest tokens: responses are made of those.

# The most that rounding may move a log-probability. Fixed, so that a fault can't raise its own limit.
CEILINGS = {torch.float64: 2e-3, torch.float32: 2e-3, torch.float16: 0.15, torch.bfloat16: 0.75}


@dataclass(frozen=True)
class Findings:
    reach: int  # The tree is right for sequences up to this long.
    reason: str  # Why no further.
    slot_bytes: int
    token_error: float  # The most that rounding moved one token's log-probability.
    isolated: bool = False  # Whether each sequence must run alone.


def ceiling_for(dtype: torch.dtype) -> float:
    return CEILINGS.get(dtype, CEILINGS[torch.bfloat16])


def rounding_error(network: PlainNetwork, sample: Tokens) -> float:
    """The most that rounding moves a likely token's log-probability in a plain pass."""
    expected = _plain(network, sample)
    if not expected.amax(dim=1).isfinite().all():
        raise KdpsError(
            f"The model gives NaN logits on ordinary text in {str(network.dtype).removeprefix('torch.')}. "
            "Try --dtype float32, and check that its weights are sound."
        )
    return _error(_nudged(network, sample), expected)


def depends_on_batch(network: PlainNetwork, sample: Tokens) -> bool:
    """Whether a sequence's scores move with its neighbours, as where a quantised layer scales a whole batch.

    The two batches have one shape, so the same kernels round the same way in both.
    """
    vocabulary = network.model.get_input_embeddings().weight.shape[0]
    alike = torch.tensor([sample] * 4)
    mixed = torch.randint(vocabulary, alike.shape, generator=torch.Generator().manual_seed(0))
    mixed[0] = alike[0]
    first, second = (
        network.plain(batch.to(network.device), last=len(sample))[0][0].float().log_softmax(dim=-1).cpu()
        for batch in (alike, mixed)
    )
    return _error(second, first) > ceiling_for(network.dtype) / 10


def examine(network: Network, sample: Tokens) -> Findings:
    """Check the tree and the rounding on `sample`, which is ordinary text of at least 12 tokens."""
    noise = rounding_error(network, sample)
    if depends_on_batch(network, sample):
        return Findings(0, BATCH_DEPENDENT, 0, noise, isolated=True)
    if obstacle := _obstacle(network):
        return Findings(0, obstacle, 0, noise)

    tree = Tree(network, 4 * len(sample))
    try:
        error = _tree_error(network, tree, sample)
    except Exception as failure:  # The model's own code met an attention function that it doesn't expect.
        if isinstance(failure, RuntimeError) and is_out_of_memory(failure):
            raise KdpsError("The model leaves no memory to run in. Use a smaller --dtype.") from failure
        if tree.attention.layers:
            return Findings(0, f"its code fails on a tree ({first_line(failure)[:80]})", 0, noise)
        error = math.inf
    if not tree.attention.layers:
        return Findings(0, "its attention can't be replaced", 0, noise)
    if not error <= ceiling_for(network.dtype):
        return Findings(0, f"a tree differs from a plain forward pass by {error:.2g} nats", 0, noise)
    reach, reason = _reach(network.config, tree.attention.saw_window)
    return Findings(reach, reason, tree.attention.slot_bytes, max(noise, error))


def context_length(config: PreTrainedConfig) -> int:
    """How many positions the model has. Some have no limit."""
    length = getattr(config, "max_position_embeddings", None) or getattr(config, "max_seq_len", None)
    if not isinstance(length, int) or length < 1:
        return UNLIMITED
    stretched = [
        (rope.get("original_max_position_embeddings") or length) * (rope.get("factor") or 1)
        for rope in _ropes(config)
        if rope.get("rope_type") in ("dynamic", "yarn")
    ]
    return int(max([length, *stretched]))


def _obstacle(network: Network) -> str | None:
    """Why the model can't take a tree, if its layers show it.

    State outside attention leaks between branches, in half precision perhaps by less than the ceiling.
    """
    if needs_own_forward(network.model):
        return "its adapter starts at certain tokens"
    kinds = set(getattr(network.config, "layer_types", None) or ())
    others = kinds - {"full_attention", "sliding_attention", "attention"}
    if others or getattr(network.model, "_is_stateful", False):
        return f"it has {', '.join(sorted(map(str, others))) or 'recurrent'} layers"
    return None


def _reach(config: PreTrainedConfig, saw_window: bool) -> tuple[int, str]:
    """How long a sequence the tree is right for, and why: the limits that a short sample can't show."""
    limits = [(UNLIMITED, "")]
    for rope in _ropes(config):
        if rope.get("rope_type") in ("dynamic", "longrope"):
            original = rope.get("original_max_position_embeddings") or config.max_position_embeddings
            limits.append((original, "its position encoding changes with the length"))
    window = getattr(config, "sliding_window", None)
    if (
        window
        and not saw_window
        and "sliding_attention" in (getattr(config, "layer_types", None) or ["sliding_attention"])
    ):
        limits.append((window, "it hides its sliding window from the attention function"))
    return min(limits)


def _ropes(config: PreTrainedConfig) -> list[dict[str, Any]]:
    """The model's RoPE parameters: one set, or one for each kind of layer."""
    parameters = getattr(config, "rope_parameters", None) or {}
    return [parameters, *(value for value in parameters.values() if isinstance(value, dict))]


def _tree_error(network: Network, tree: Tree, sample: Tokens) -> float:
    """How far a tree is from plain passes, on two prompts with a common start and interleaved branches."""
    third = len(sample) // 3
    other = sample[:2] + sample[:1:-1]
    sibling = sample[: 2 * third] + other[2 : 2 + third]
    first, second = OpenPrompt(sample[:third]), OpenPrompt(other[:third])
    branches = [(p, s, _plain(network, s)) for p, s in [(first, sample), (second, other), (first, sibling)]]
    errors = []
    for ends in range(third, 2 * third + 2), range(2 * third + 2, 3 * third + 1):
        nodes = [
            (prompt, prompt.prefixes.path(tokens[third:end])[-1:])
            for end in ends
            for prompt, tokens, _ in branches
        ]
        asked = [Asked(prompt, node, np.array([place])) for place, (prompt, node) in enumerate(nodes)]
        wanted = torch.stack([logprobs[end - 1] for end in ends for _, _, logprobs in branches])
        with torch.inference_mode():
            for done in tree.passes(asked, (), 4 * len(sample)):
                errors.append(
                    _error(done.logits.float().log_softmax(dim=-1).cpu(), wanted[done.places.tolist()])
                )
    return float(np.max(errors))


def _plain(network: PlainNetwork, tokens: Tokens) -> Tensor:
    logits, _ = network.plain(torch.tensor([tokens], device=network.device), last=len(tokens))
    return logits[0].float().log_softmax(dim=-1).cpu()


def _nudged(network: PlainNetwork, tokens: Tokens) -> Tensor:
    """A plain pass with each input embedding moved by about one rounding, so that all later ones differ."""

    def nudge(_module: torch.nn.Module, _inputs: object, output: Tensor) -> Tensor:
        signs = torch.randint(-1, 2, output.shape, generator=torch.Generator().manual_seed(0))
        return output + output * signs.to(output) * (torch.finfo(output.dtype).eps / 2)

    with network.model.get_input_embeddings().register_forward_hook(nudge):
        return _plain(network, tokens)


def _error(logprobs: Tensor, expected: Tensor) -> float:
    likely = expected.topk(min(LIKELY, expected.shape[1]))
    differences = logprobs.gather(1, likely.indices) - likely.values
    return float(differences[likely.values.isfinite()].abs().max())
