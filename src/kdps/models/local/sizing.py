"""How large the pool and the batches may be."""

from kdps.errors import KdpsError
from kdps.models.devices import free_bytes
from kdps.models.tree.network import PlainNetwork
from kdps.settings.runtime import Runtime

CPU_BATCH = 1024  # Larger ones are no faster.
CPU_SLOTS = 51_200  # Enough for the tree of 2,500 draws of 32 tokens. Unused slots take no memory.


def choose_sizes(network: PlainNetwork, slot_bytes: int, runtime: Runtime) -> tuple[int, int]:
    """The pool's slots and the batch size."""
    free = free_bytes(network.device)
    if network.device.type == "cuda":
        # A token in flight holds its logits, perhaps rescaled into a copy, and a layer's activations.
        token_bytes = 8 * network.config.vocab_size + 128 * network.config.hidden_size
        batch_size = min(max(free // 4 // token_bytes, 16), 8192)
    else:
        batch_size = CPU_BATCH
    slots = min(free // 2 // max(slot_bytes, 1), max(CPU_SLOTS, 32 * batch_size))
    if runtime.memory is not None:
        if runtime.memory * 1e9 > free:
            raise KdpsError(f"Only {free / 1e9:.1f} GB are free on {network.device}. Lower --memory.")
        slots = int(runtime.memory * 1e9) // max(slot_bytes, 1)
    return slots, runtime.batch_size or batch_size
