"""How close is a language model to changing its answer?

run = kdps.measure(["Is a tomato a fruit?"], "HuggingFaceTB/SmolLM2-135M-Instruct")
kdps.show(run)
"""

from importlib import import_module
from typing import TYPE_CHECKING

from kdps.api.boundaries import boundary
from kdps.api.comparing import compare
from kdps.api.diffing import diff
from kdps.api.drawing import map
from kdps.api.measuring import answers, converge, flip, measure, trace
from kdps.api.opening import OpenModel
from kdps.api.opening import open as open  # Public, but `from kdps import *` mustn't hide Python's own.
from kdps.api.reading import export, load, show
from kdps.errors import KdpsError

if TYPE_CHECKING:
    from kdps.analysis.records.run import Run

__all__ = [
    "KdpsError",
    "OpenModel",
    "Run",
    "answers",
    "boundary",
    "compare",
    "converge",
    "diff",
    "export",
    "flip",
    "load",
    "map",
    "measure",
    "show",
    "trace",
]


if not TYPE_CHECKING:  # A type checker would take any misspelt name for one that this gives.

    def __getattr__(name: str) -> object:
        if name == "Run":  # It brings PyArrow, which `kdps --help` can do without.
            return import_module("kdps.analysis.records.run").Run
        raise AttributeError(f"module 'kdps' has no attribute {name!r}")
