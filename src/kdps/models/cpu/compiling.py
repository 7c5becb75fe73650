"""How kernels are compiled, and how they get their tensors and threads."""

from collections.abc import Callable
from functools import lru_cache
from threading import get_ident
from typing import Any, TypeAlias, TypeVar, cast

import numba
import torch
from numpy.typing import NDArray
from torch import Tensor

Array: TypeAlias = NDArray[Any]
Kernel = TypeVar("Kernel", bound=Callable[..., Any])

IS_ENABLED = not vars(numba.config)["DISABLE_JIT"]
READABLE = (torch.float32, torch.bfloat16)
_REORDERING = {
    "reassoc",
    "contract",
    "nsz",
}  # Enough for sums in vectors. NaN and infinity keep their meaning.


def compiled(*, parallel: bool = False) -> Callable[[Kernel], Kernel]:
    """Compile at the first call, which takes a few seconds, and keep the code on disk if there is a place for it."""

    def decorate(function: Kernel) -> Kernel:
        options = {"parallel": parallel, "fastmath": _REORDERING, "error_model": "numpy", "nogil": True}
        options["_nrt"] = (
            parallel  # The others allocate nothing, and counting references would slow their loops.
        )
        try:
            return cast(Kernel, numba.njit(function, cache=True, **options))
        except RuntimeError:  # No folder is writable.
            return cast(Kernel, numba.njit(function, **options))

    return decorate


def as_array(tensor: Tensor) -> Array:
    """The same memory. NumPy has no bfloat16, so that comes as its bits."""
    return (tensor.view(torch.uint16) if tensor.dtype == torch.bfloat16 else tensor).numpy()


def threads() -> int:
    """Into how many parts a kernel splits its work: one for each of torch's threads."""
    count = torch.get_num_threads()
    _use_threads(count, get_ident())
    return count


def lacks_openmp() -> bool:
    """Whether kernels have run on Numba's simplest threads, which are slow to wake."""
    has_started = bool(_use_threads.cache_info().currsize)
    return has_started and torch.get_num_threads() > 1 and numba.threading_layer() == "workqueue"


@lru_cache(maxsize=1)
def _use_threads(count: int, _caller: int) -> None:
    """Use torch's own OpenMP threads, since a second pool would fight them for the cores.

    Numba keeps a count for each calling thread.
    """
    vars(numba.config)["THREADING_LAYER_PRIORITY"] = ["omp", "tbb", "workqueue"]
    numba.set_num_threads(min(count, vars(numba.config)["NUMBA_NUM_THREADS"]))
    torch.set_num_threads(count)  # On starting, Numba sets it to its own.
