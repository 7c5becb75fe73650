"""How close is a language model to changing its answer?

run = kdps.measure(["Is a tomato a fruit?"], "HuggingFaceTB/SmolLM2-135M-Instruct")
kdps.show(run)
"""

from importlib import import_module
from typing import TYPE_CHECKING

from kdps.api.expecting import expect
from kdps.api.paper import boundary, compare, converge, map
from kdps.api.reading import export, load, show
from kdps.errors import KdpsError
from kdps.questions import table
from kdps.questions.diff.comparing import diff
from kdps.questions.opened import OpenModel
from kdps.questions.opened import open as open  # Public, but `from kdps import *` mustn't hide Python's own.
from kdps.questions.table import answers, flip, measure, trace

if TYPE_CHECKING:
    from kdps.report.run import Run

__all__ = [
    "KdpsError",
    "OpenModel",
    "Run",
    "answers",
    "boundary",
    "compare",
    "converge",
    "diff",
    "expect",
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
            return import_module("kdps.report.run").Run
        if name in table.QUESTIONS:
            return getattr(table, name)
        raise AttributeError(f"module 'kdps' has no attribute {name!r}")
