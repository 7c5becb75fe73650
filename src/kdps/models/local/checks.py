"""The checks at load: which tree attention is correct, up to what length, and how exactly."""

from dataclasses import dataclass, replace
from itertools import product
from typing import cast

import numpy as np
import torch
from torch import Tensor

from kdps.errors import KdpsError, first_line
from kdps.models.devices import is_out_of_memory
from kdps.models.interface import OpenPrompt
from kdps.models.local.architecture import OWN_STATE, has_state, obstacle, reach
from kdps.models.narrow import stored_weight
from kdps.models.prefixes import Tokens
from kdps.models.tree.forking import Forking, ForkingTree
from kdps.models.tree.network import Network, PlainNetwork
from kdps.models.tree.passes import Asked, Tree
from kdps.models.tree.trunks import Worth

BATCH_DEPENDENT = "its scores depend on the other prompts in a batch, so each sequence runs alone"
SHORTEST_SAMPLE = 6
SMALL_TRUNKS = Worth(rows=4, slots=4, pairs=32)  # So that a short sample tries those too.
LIKELY = 5  # Errors are measured on each position's likeliest tokens: responses are made of those.

# The most that rounding may move a log-probability. Fixed, so a fault can't raise its own limit.
CEILINGS = {torch.float64: 2e-3, torch.float32: 2e-3, torch.float16: 0.15, torch.bfloat16: 0.75}


@dataclass(frozen=True)
class Findings:
    reach: int  # Tree attention is correct for sequences up to this long.
    reason: str  # Why not for longer ones.
    token_error: float  # The most that rounding moved one token's log-probability.
    slot_bytes: int = 0
    forking: Forking | None = None  # How the tree is run, if not as one flat sequence.
    state_bytes: int = 0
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
    """Whether scores depend on the rest of the batch, as when a quantised layer scales it whole.

    The two batches have one shape, so the same kernels round the same way in both.
    """
    vocabulary = len(stored_weight(network.model.get_input_embeddings()))
    alike = torch.tensor([sample] * 4)
    mixed = torch.randint(vocabulary, alike.shape, generator=torch.Generator().manual_seed(0))
    mixed[0] = alike[0]
    first, second = (
        network.plain(batch.to(network.device), last=len(sample))[0][0].float().log_softmax(dim=-1).cpu()
        for batch in (alike, mixed)
    )
    return _error(second, first) > ceiling_for(network.dtype) / 10


def examine(network: Network, sample: Tokens) -> Findings:
    """Find the fastest way to run the model that is correct on `sample`, an ordinary text."""
    noise = rounding_error(network, sample)
    if not network.is_fused and depends_on_batch(network, sample):  # Fused layers have nothing that could.
        return Findings(0, BATCH_DEPENDENT, noise, isolated=True)
    reason = obstacle(network.model, network.config)
    if reason:
        return Findings(0, reason, noise)
    if len(sample) < SHORTEST_SAMPLE:
        return Findings(0, "its context is too short to check a tree on", noise)

    trial = _Trial(network, sample, noise)
    found = trial.forked(own_attention=False) if has_state(network.config) else trial.flat()
    return found if found.reach else trial.forked(own_attention=True)


def examine_rounded(network: Network, exact: Network, found: Findings, sample: Tokens) -> Findings:
    """What was `found` for the `exact` network, with the error and the memory that rounding gives it."""
    error = _error(_plain(network, sample), _plain(exact, sample))
    if not found.reach:
        return replace(found, token_error=error)
    tree_error, slot_bytes = _Trial(network, sample, error, exact).repeated(found.forking)
    return replace(found, token_error=max(error, tree_error), slot_bytes=slot_bytes)


class _Trial:
    """Compares trees with plain passes, on prompts with a shared start and interleaved branches.

    The plain passes are those of the `reference`, if there is one.
    """

    def __init__(
        self, network: Network, sample: Tokens, noise: float, reference: Network | None = None
    ) -> None:
        self._network = network
        self._noise = noise
        self._slots = 4 * len(sample)
        third = len(sample) // 3
        other = sample[:1] + sample[:0:-1]
        sibling = sample[: 2 * third] + other[1 : 1 + third]
        # Each text, with the length of its prompt.
        self._texts = [(sample, third), (other, third - 1), (sibling, third)]
        # The lengths of response that each batch asks for.
        self._batches = range(third + 2), [third + 2], range(third + 3, 2 * third + 1)
        self._expected = [_plain(reference or network, text) for text, _ in self._texts]

    def flat(self) -> Findings:
        return self._findings(self._tree(None), None)

    def repeated(self, forking: Forking | None) -> tuple[float, int]:
        """The error and the bytes of a slot, in a tree that is known to be correct."""
        tree = self._tree(forking)
        return self._tree_error(tree), tree.attention.cache.slot_bytes

    def forked(self, *, own_attention: bool) -> Findings:
        """Try single tokens, as every model generates, then several, which some get wrong."""
        stepping = self._forked(Forking(own_attention, stepwise=True))
        if not stepping.reach:
            return stepping
        reading = self._forked(Forking(own_attention, stepwise=False))
        is_as_exact = reading.token_error <= max(2 * stepping.token_error, CEILINGS[torch.float32])
        if reading.reach and is_as_exact:
            return replace(reading, token_error=max(reading.token_error, stepping.token_error))
        return stepping

    def _tree(self, forking: Forking | None) -> Tree:
        if forking:
            return ForkingTree(self._network, self._slots, forking, self._slots)
        return Tree(self._network, self._slots, SMALL_TRUNKS)

    def _forked(self, forking: Forking) -> Findings:
        tree = cast(ForkingTree, self._tree(forking))
        found = self._findings(tree, forking)
        if found.reach and has_state(self._network.config) and not tree.states.state_bytes:
            return Findings(0, OWN_STATE, self._noise)
        return replace(found, state_bytes=tree.states.state_bytes)

    def _findings(self, tree: Tree, forking: Forking | None) -> Findings:
        try:
            error = self._tree_error(tree)
        except Exception as failure:  # The model's own code met something that it doesn't expect.
            if isinstance(failure, RuntimeError) and is_out_of_memory(failure):
                raise KdpsError("The model leaves no memory to run in. Use a smaller --dtype.") from failure
            return Findings(0, f"its code fails on a tree ({first_line(failure)[:80]})", self._noise)
        own_attention = bool(forking and forking.own_attention)
        slot_bytes = tree.attention.cache.slot_bytes
        if not (slot_bytes or (own_attention and has_state(self._network.config))):
            return Findings(0, "it keeps no keys and values that kdps can reach", self._noise)
        if not error <= ceiling_for(self._network.dtype):
            return Findings(0, f"a tree differs from a plain forward pass by {error:.2g} nats", self._noise)
        knows_window = own_attention or tree.attention.saw_window
        longest, reason = reach(self._network.config, knows_window=knows_window)
        return Findings(longest, reason, max(self._noise, error), slot_bytes, forking)

    def _tree_error(self, tree: Tree) -> float:
        prompts = {text[:start]: OpenPrompt(text[:start]) for text, start in self._texts}
        errors = []
        for lengths in self._batches:
            asked: list[Asked] = []
            wanted = []
            for length, ((text, start), logprobs) in product(
                lengths, zip(self._texts, self._expected, strict=True)
            ):
                prompt = prompts[text[:start]]
                node = prompt.prefixes.path(text[start : start + length])[-1:]
                asked.append(Asked(prompt, node, np.array([len(asked)])))
                wanted.append(logprobs[start + length - 1])
            with torch.inference_mode():
                for done in tree.passes(asked, (), self._slots):
                    logprobs = done.logits.float().log_softmax(dim=-1).cpu()
                    expected = torch.stack([wanted[place] for place in done.places])
                    errors.append(_error(logprobs, expected))
        return float(np.max(errors))


def _plain(network: PlainNetwork, tokens: Tokens) -> Tensor:
    logits, _ = network.plain(torch.tensor([tokens], device=network.device), last=len(tokens))
    return logits[0].float().log_softmax(dim=-1).cpu()


def _nudged(network: PlainNetwork, tokens: Tokens) -> Tensor:
    """A plain pass with the embeddings perturbed by one rounding, so all later roundings differ."""

    def nudge(_module: torch.nn.Module, _inputs: object, output: Tensor) -> Tensor:
        signs = torch.randint(-1, 2, output.shape, generator=torch.Generator().manual_seed(0))
        return output + output * signs.to(output) * (torch.finfo(output.dtype).eps / 2)

    with network.model.get_input_embeddings().register_forward_hook(nudge):
        return _plain(network, tokens)


def _error(logprobs: Tensor, expected: Tensor) -> float:
    likely = expected.topk(min(LIKELY, expected.shape[1]))
    differences = logprobs.gather(1, likely.indices) - likely.values
    return float(differences[likely.values.isfinite()].abs().max())
