"""Choosing a device, and what it can hold."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.attention import SDPBackend, sdpa_kernel

from kdps.errors import KdpsError, first_line
from kdps.models.memory import available_bytes


def choose_device(name: str) -> torch.device:
    """The named device if it works; for `auto`, CUDA, then MPS, then the CPU."""
    if name == "auto":
        if torch.cuda.is_available():
            name = "cuda"
        elif torch.backends.mps.is_available():
            name = "mps"
        else:
            name = "cpu"
    if name.partition(":")[0] not in ("cpu", "cuda", "mps"):
        raise KdpsError(f"Unknown device {name!r}. Give --device auto, cpu, cuda, cuda:N or mps.")
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError) as error:
        cause = first_line(error).split(". ")[0]
        raise KdpsError(f"Device {name!r} is not available ({cause}). Use --device auto.") from error


def free_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + cached
    available = available_bytes()
    if device.type == "mps":
        return min(available, torch.mps.recommended_max_memory() - torch.mps.current_allocated_memory())
    return available


def emulates_bfloat16(device: torch.device) -> bool:
    """Whether it is a GPU with no native bfloat16, like a T4 or V100, where torch emulates it."""
    if device.type != "cuda":
        return False
    with torch.cuda.device(device):
        return not torch.cuda.is_bf16_supported(including_emulation=False)


@contextmanager
def chosen_kernels(device: torch.device) -> Iterator[None]:
    """Keep float32 products exact, and avoid cuDNN's attention, which plans anew for each shape.

    NVIDIA's containers and many training scripts let torch round them to TF32, or on a CPU to
    bfloat16.
    """
    backends: Any = torch.backends
    with ExitStack() as undo:
        for kind in backends.cuda.matmul, backends.cudnn.conv, backends.mkldnn.matmul:
            if kind.fp32_precision in ("tf32", "bf16"):
                undo.callback(setattr, kind, "fp32_precision", kind.fp32_precision)
                kind.fp32_precision = "ieee"
        if device.type == "cuda":
            others = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
            undo.enter_context(sdpa_kernel(others))
        yield


def is_out_of_memory(error: RuntimeError) -> bool:
    """Whether torch ran out of memory. Only CUDA has an exception class for that."""
    says_so = "out of memory" in str(error) or "can't allocate" in str(error)
    return isinstance(error, torch.OutOfMemoryError) or says_so


def upload(array: NDArray[np.generic], device: torch.device) -> torch.Tensor:
    """Copy to the device without waiting for the work queued on it."""
    tensor = torch.from_numpy(array)
    if device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def download(tensor: torch.Tensor) -> Callable[[], NDArray[np.float32]]:
    """Start a copy to the host. The returned function waits for it, but not for later work."""
    if tensor.device.type != "cuda":
        return lambda: tensor.cpu().numpy()
    copy = tensor.to("cpu", non_blocking=True)
    copied = torch.cuda.current_stream(tensor.device).record_event()

    def wait() -> NDArray[np.float32]:
        copied.synchronize()
        return copy.numpy()

    return wait


def reserve(shape: tuple[int, ...], dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    """Allocate a large tensor. On a CPU NumPy does, as its huge pages are faster to touch first."""
    if device.type != "cpu":
        return torch.empty(shape, dtype=dtype, device=device)
    return torch.from_numpy(np.empty(shape, dtype=f"i{dtype.itemsize}")).view(dtype)


def keep_freed_memory() -> None:
    """Make glibc keep activations' memory, and not release and fault it in again at each layer.

    glibc keeps twice the largest block under 32 MiB ever freed. Elsewhere this does nothing.
    """
    torch.empty(31 * 2**20, dtype=torch.uint8)
