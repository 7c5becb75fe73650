"""What the machine is, and how fast it multiplies matrices."""

import multiprocessing
import platform
import re
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

import torch

from kdps.models.narrow import linear_weight, stored_weight
from kdps.models.products import has_kernel, is_faster_in_bfloat16, product

T = TypeVar("T")


def describe(device: torch.device) -> str:
    cpu = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", cpu.read_text()) if cpu.exists() else None
    name = (
        torch.cuda.get_device_name(device)
        if device.type == "cuda"
        else named[1]
        if named
        else platform.machine()
    )
    libraries = ", ".join(f"{library} {version(library)}" for library in ("torch", "transformers"))
    return f"{name} ({device.type}), {torch.get_num_threads()} threads, {libraries}"


def clock(device: torch.device) -> float:
    """The time once the device has finished its queued work."""
    if device.type != "cpu":
        torch.accelerator.synchronize()
    return time.perf_counter()


def timed(function: Callable[[], T]) -> tuple[float, T]:
    """The seconds that a call takes, and its result, which must be on the host."""
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


def matrix_rate(device: torch.device, dtype: torch.dtype = torch.float32) -> float:
    """FLOPs a second of one large square product, in the faster of torch's own kernel and the one that kdps uses."""
    size = 2048 if device.type == "cpu" else 8192
    matrix = torch.rand(size, size, device=device, dtype=dtype)
    kernels: list[Callable[[torch.Tensor], object]] = [
        partial(torch.mm, mat2=matrix, out=torch.zeros_like(matrix))
    ]
    if has_kernel(matrix):
        kernels.append(partial(product, weight=matrix, out=torch.zeros(size, size)))

    def seconds(kernel: Callable[[torch.Tensor], object]) -> float:
        start = clock(device)
        kernel(matrix)
        return clock(device) - start

    return 2 * size**3 / min(map(seconds, kernels))


def useful_flops(model: Any, tokens: int, nodes: int) -> float:
    """2 for each weight of a linear layer. Every token uses the body, and only a node uses the output layer."""
    head = model.get_output_embeddings()
    weights = (linear_weight(layer) for layer in model.modules() if layer is not head)
    body = sum(weight.numel() for weight in weights if weight is not None)
    return float(2 * (body * tokens + stored_weight(head).numel() * nodes))


def best_dtype(device: torch.device) -> torch.dtype:
    """The precision in which a peer is fastest, short of quantising it."""
    return torch.bfloat16 if is_faster_in_bfloat16(device) else torch.float32


def peak_gigabytes() -> float:
    return (
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    )


def isolated(function: Callable[..., T], *arguments: Any, **options: Any) -> T:
    """Call in a new process, which has a peak memory and thread pools of its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments, **options).result()
