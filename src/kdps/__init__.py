"""How close is a language model to changing its answer?

run = kdps.measure(["Is a tomato a fruit?"], "HuggingFaceTB/SmolLM2-135M-Instruct")
kdps.show(run)
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

# A subpackage's first import binds its name here. Do that now, before the function takes the name over.
import_module("kdps.measure")

from kdps.api.boundaries import boundary  # noqa: E402
from kdps.api.comparing import compare  # noqa: E402
from kdps.api.drawing import map  # noqa: E402
from kdps.api.measuring import converge, measure, trace  # noqa: E402
from kdps.api.reading import export, load, show  # noqa: E402
from kdps.errors import KdpsError  # noqa: E402

if TYPE_CHECKING:
    from kdps.store.run import Run

__all__ = [
    "KdpsError",
    "Run",
    "boundary",
    "compare",
    "converge",
    "export",
    "load",
    "map",
    "measure",
    "show",
    "trace",
]


def __getattr__(name: str) -> Any:
    if name == "Run":  # It brings PyArrow, which `kdps --help` can do without.
        return import_module("kdps.store.run").Run
    raise AttributeError(f"module 'kdps' has no attribute {name!r}")
