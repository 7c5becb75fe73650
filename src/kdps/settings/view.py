"""The options of maps and other pictures."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

from kdps.errors import KdpsError
from kdps.settings.edit_kinds import parse_names
from kdps.settings.options import Flag, OptionGroup, check_choice, option
from kdps.settings.reading import Thresholds

Projection: TypeAlias = Literal["umap", "pca"]
Interpolation: TypeAlias = Literal["nearest", "linear", "cubic"]
MapKind: TypeAlias = Literal["contour", "surface", "heatmap"]
PictureFormat: TypeAlias = Literal["png", "pdf", "svg"]


def _kinds(value: MapKind | Sequence[MapKind] | None) -> tuple[str, ...]:
    return _several("--kind", value or (), get_args(MapKind))


def _formats(value: PictureFormat | Sequence[PictureFormat]) -> tuple[str, ...]:
    return _several("--format", value or "png", get_args(PictureFormat))


def _several(flag: str, given: str | Sequence[str], allowed: Sequence[str]) -> tuple[str, ...]:
    values = tuple(dict.fromkeys([given] if isinstance(given, str) else given))
    for value in values:
        check_choice(flag, value, allowed)
    return values


@dataclass(frozen=True, kw_only=True)
class Pictures(OptionGroup):
    """Which picture files are written."""

    kind: tuple[str, ...] = option(
        (),
        ["map"],
        "All unless given. Repeatable.",
        parse=_kinds,
        typed_as=Flag(metavar="contour|surface|heatmap", type=list[str]),
    )
    format: tuple[str, ...] = option(
        ("png",),
        ["map", "boundary", "compare", "diff", "converge"],
        "png unless given. Repeatable.",
        parse=_formats,
        typed_as=Flag(metavar="png|pdf|svg", type=list[str]),
    )


@dataclass(frozen=True, kw_only=True)
class View(Thresholds):
    """How prompts are placed on a map, and what its heights are."""

    projection: Projection = option(
        "umap", ["map", "compare"], "How prompts are placed. pca is quicker.", panel="Map"
    )
    embed_model: str | None = option(
        None,
        ["map", "compare"],
        "Place prompts by this sentence-transformers model. all-MiniLM-L6-v2 for a server's run.",
        panel="Map",
    )
    columns: tuple[str, ...] = option(
        (),
        ["map", "compare"],
        "Input columns to put in report.html, beside those that the run uses.",
        parse=parse_names,
        typed_as=Flag(metavar="A,B", type=str),
    )
    interpolation: Interpolation = option(
        "cubic", ["map"], "How the terrain between prompts is filled in.", panel="Map"
    )
    value: Literal["potential", "margin"] = option(
        "potential", ["map"], "margin needs a run made with --target.", panel="Map"
    )
    count_repeats: bool = option(
        False, ["map"], "As the paper's code: 0 where the best response was drawn twice.", panel="Map"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.value == "margin" and (self.epsilon is not None or self.count_repeats):
            raise KdpsError(
                "--epsilon and --count-repeats are about the potential. Leave out them or --value."
            )
        if self.count_repeats and self.epsilon is not None:
            raise KdpsError(
                "--count-repeats draws values that no certificate backs. Leave out it or --epsilon."
            )
