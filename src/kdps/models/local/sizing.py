"""How large the pool and the batches may be."""

from typing import NamedTuple

from kdps.errors import KdpsError
from kdps.models.devices import free_bytes
from kdps.models.tree.forking import LEAST_STATES
from kdps.models.tree.network import PlainNetwork
from kdps.options.groups import Runtime

CPU_BATCH = 1024  # More is no faster, unless the model is so narrow that Python's time counts.
NARROW = 1024  # Logits and hidden values of a token, together.
CPU_SLOTS = 43_000  # Enough for the tree of 2,500 draws of 32 tokens. Unused slots take no memory.
GPU_SLOTS = 256  # For each row of a batch, so that long replies can fill it.
IN_FLIGHT = 1.5  # For each kept state, a pass may hold a quarter of a copy and of its successor.


class Sizes(NamedTuple):
    slots: int  # Of the pool.
    states: int  # How many of them can have a state.
    batch_size: int


def choose_sizes(network: PlainNetwork, runtime: Runtime, slot_bytes: int = 0, state_bytes: int = 0) -> Sizes:
    """Share out the memory for caches: `--memory`, or else half of what is free.

    If the model has states, keys and values get up to half of that.
    """
    free = free_bytes(network.device)
    if network.device.type == "cuda":
        # A token in flight holds its logits, perhaps a rescaled copy, and a layer's activations.
        token_bytes = 8 * network.config.vocab_size + 128 * network.config.hidden_size
        batch_size = min(max(free // 4 // token_bytes, 16), 8192)
        slots_per_row = GPU_SLOTS
    else:
        width = getattr(network.config, "vocab_size", NARROW) + getattr(network.config, "hidden_size", NARROW)
        batch_size = 4 * CPU_BATCH if width <= NARROW else CPU_BATCH
        slots_per_row = 32
    room = free // 2 if runtime.memory is None else int(runtime.memory * 1e9)
    if room > free:
        raise KdpsError(f"Only {free / 1e9:.1f} GB are free on {network.device}. Lower --memory.")
    slots = states = max(CPU_SLOTS, slots_per_row * batch_size)
    if slot_bytes:
        fitting = (room // 2 if state_bytes else room) // slot_bytes
        slots = min(slots, fitting) if runtime.memory is None else fitting
    if state_bytes:
        states = min(states, int((room - slots * slot_bytes) / IN_FLIGHT / state_bytes))
    if states < LEAST_STATES:
        slots = 0
    return Sizes(slots, states, runtime.batch_size or batch_size)
