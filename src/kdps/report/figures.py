"""What all pictures share. They use no pyplot and change no global setting."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from kdps.report.text import visible
from kdps.store.files import replacing

INK = "#222222"
MUTED = "#666666"
ACCENT = "#d55e00"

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


def save_figures(figures: Mapping[str, Figure], folder: Path, formats: Sequence[str]) -> None:
    for name, figure in figures.items():
        for format in formats:
            with style(), replacing(folder / f"{name}.{format}") as file:
                figure.savefig(file, format=format, dpi=170)
