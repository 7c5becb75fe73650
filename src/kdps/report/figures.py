"""What all pictures share. They use no pyplot and change no global setting."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from kdps.report.text import visible
from kdps.store.files import replacing

INK = "#222222"
MUTED = "#666666"

_STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.edgecolor": "#bbbbbb",
    "axes.labelcolor": INK,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "legend.frameon": False,
    "text.usetex": False,
    "pdf.fonttype": 42,  # Journals refuse Type 3 fonts.
    "svg.hashsalt": "kdps",
}


@contextmanager
def style() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def label(text: str, limit: int) -> str:
    """Users' text as Matplotlib must get it to draw it literally."""
    return visible(text, limit).replace("$", r"\$")


def save_figure(figure: Figure, path: Path) -> None:
    with style(), replacing(path) as file:
        figure.savefig(file, format=path.suffix[1:], dpi=170)
