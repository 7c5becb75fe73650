"""What all pictures share. They use no pyplot and change no global setting."""

import functools
import io
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font

from kdps.escaping import visible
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


_FALLBACK_FONTS = (
    "Noto Sans CJK JP", "Noto Sans CJK SC", "WenQuanYi Zen Hei", "Arial Unicode MS", "Microsoft YaHei",
    "Malgun Gothic", "Noto Sans Devanagari", "Noto Sans Thai",
)  # fmt: skip


class Picture(Figure):
    """A figure that a notebook shows even though pyplot doesn't know it."""

    def _repr_png_(self) -> bytes:
        with style(), io.BytesIO() as file:
            self.savefig(file, format="png", dpi=100)
            return file.getvalue()


@contextmanager
def style() -> Iterator[None]:
    with matplotlib.rc_context({**_STYLE, "font.family": list(_fonts())}):
        yield


def label(text: str, limit: int | None = None) -> str:
    """Users' text as Matplotlib must get it to draw it literally. A letter that no font has gets its escape."""
    fonts = _fonts().values()
    letters = (
        c if any(f.get_char_index(ord(c)) for f in fonts) else ascii(c)[1:-1] for c in visible(text, limit)
    )
    return "".join(letters).replace("$", r"\$")


@functools.cache
def _fonts() -> dict[str, FT2Font]:
    installed = font_manager.get_font_names()
    names = ["DejaVu Sans", *(name for name in _FALLBACK_FONTS if name in installed)]
    return {name: font_manager.get_font(font_manager.findfont(name)) for name in names}


def write_below(axes: Axes, text: str, width: int, drop: float, size: float = 8) -> None:
    """A caption, wrapped at `width` characters, `drop` points under the axes."""
    axes.annotate(
        textwrap.fill(text, width),
        (0, 0),
        (0, -drop),
        va="top",
        color=MUTED,
        fontsize=size,
        xycoords="axes fraction",
        textcoords="offset points",
        annotation_clip=False,
    )


def save_figures(figures: Mapping[str, Figure], folder: Path, formats: Sequence[str]) -> None:
    for name, figure in figures.items():
        for format in formats:
            with style(), replacing(folder / f"{name}.{format}") as file:
                figure.savefig(file, format=format, dpi=170)
