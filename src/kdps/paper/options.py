"""The options of `kdps boundary`, `converge`, `map` and `compare`."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, ClassVar, Literal, Self, TypeAlias, cast, get_args

from pydantic import Field, PlainValidator, model_validator

from kdps.errors import KdpsError
from kdps.options.base import Options, Use
from kdps.options.groups import USUAL_EPSILON, Budget, Decoding, Delta, Epsilon, GroupBy, Pictures, Selection
from kdps.options.parsing import parse_names, several_of
from kdps.options.settings import Settings, TokenLimit
from kdps.questions.answers.options import USUAL_WIDTH, AnswersOptions, Odds
from kdps.questions.measure.options import Drawn, Draws, Eta, MeasureOptions

Projection: TypeAlias = Literal["exact", "umap", "pca"]
Interpolation: TypeAlias = Literal["nearest", "linear", "cubic"]
MapKind: TypeAlias = Literal["contour", "surface", "heatmap"]
Folder: TypeAlias = Annotated[
    str | os.PathLike[str],
    Field(description="The folder to write. The same command resumes it."),
    Use(resume="unstored", typed_as=str, metavar="PATH"),
]


def _typed_slots(texts: list[str]) -> dict[str, str]:
    slots = {name: values for name, equals, values in (text.partition("=") for text in texts) if equals}
    if len(slots) < len(texts):
        raise KdpsError("Each --slot needs its own NAME=VALUES, such as age=1:90 or pet=cat,dog.")
    return slots


def _size(value: str | Sequence[float] | None) -> tuple[float, float] | None:
    if value is None:
        return None
    try:
        width, height = map(float, re.split("[x×,]", value.lower()) if isinstance(value, str) else value)
    except (TypeError, ValueError):
        width = height = 0
    if not (2 <= width <= 40 and 2 <= height <= 40):
        raise KdpsError(f"--size takes a width and a height of 2 to 40 inches, such as 6x4.5, not {value!r}.")
    return width, height


class Publishing(Pictures):
    """How pictures look."""

    panel = "Pictures"

    size: Annotated[
        Sequence[float] | str | None,
        PlainValidator(_size),
        Use(resume="unstored", metavar="WxH", typed_as=str),
    ] = Field(default=None, description="Of a picture, in inches.")
    title: Annotated[str | None, Use(resume="unstored")] = Field(
        default=None, description="In place of the model's name and the settings."
    )
    diagnostics: Annotated[bool, Use(resume="unstored")] = Field(
        default=True, description="Write the settings over a picture, and how far to trust it below."
    )

    @property
    def inches(self) -> tuple[float, float] | None:
        return _size(self.size)


class Kinds(Publishing):
    kind: Annotated[
        MapKind | Sequence[MapKind] | None,
        PlainValidator(lambda value: several_of("--kind", value or (), get_args(MapKind))),
        Use(resume="unstored", metavar="contour|surface|heatmap", typed_as=list[str]),
    ] = Field(default=(), description="Repeatable. A map gets all unless given, and a boundary its contour.")

    @property
    def kinds(self) -> Sequence[MapKind]:
        return cast(Sequence[MapKind], self.kind)


class BoundaryOptions(Kinds, Odds, Settings):
    """Find where the best response changes: between two prompts, among three, or over a template's slots.

    Example: kdps boundary "Cats are" "Rivers are" --model HuggingFaceTB/SmolLM2-135M --out runs/line
    """

    command = "boundary"
    without = (
        *Selection.model_fields,
        "target",
        "target_as",
        "workers",
        "ray_address",
        *Decoding.model_fields,
    )
    everyday = Settings.everyday

    out: Folder
    max_new_tokens: TokenLimit = 2
    budget: Budget = 20_000
    slots: Annotated[
        Mapping[str, str | Iterable[str | float]],
        PlainValidator(lambda value: dict(value or {})),
        Use("--slot", "NAME=VALUES", list[str], _typed_slots),
    ] = Field(default={}, description="A range, 0:100 or 0:1:0.05, or a list, a,b. Up to two.")
    resolution: int | None = Field(
        default=None,
        ge=2,
        le=1025,
        description="Points along an axis: 65 on a line, 129 on a plane, 33 for two slots.",
    )
    epsilon: Epsilon = None
    odds: Annotated[bool, Use(panel="Search")] = Field(
        default=False,
        description="Race the answers' total probabilities, as `kdps answers` does, and not their best responses.",
    )

    def of_each_point(self) -> AnswersOptions | MeasureOptions:
        if self.odds:
            return self.converted(
                AnswersOptions,
                answer=self.answer or "normalized",
                sampler="raw",
                width=self.width or USUAL_WIDTH,
            )
        return self.converted(MeasureOptions, **dict(Drawn()))

    @model_validator(mode="after")
    def _check_odds(self) -> Self:
        for name, option in Odds.declared().items():
            if name in self.model_fields_set and name != "budget" and not self.odds:
                raise KdpsError(f"{option.flag} is about the answers' total probabilities. Give --odds too.")
        if self.odds and self.min_new_tokens:
            raise KdpsError("--odds and --min-new-tokens don't go together. Leave out one of them.")
        return self


def _lambdas(value: Sequence[float]) -> tuple[float, ...]:
    levels = tuple(value)
    if not levels or not all(isinstance(level, int | float) and 0 < level < 1e12 for level in levels):
        raise KdpsError(f"--lambda must be one or more numbers above 0, not {list(levels)}.")
    return levels


class ConvergeOptions(Pictures, MeasureOptions):
    """Show how the sampled estimate nears the true potential as K grows, and recommend a K.

    Example: kdps converge demo --limit 8 --model HuggingFaceTB/SmolLM2-135M --max-new-tokens 4 --out runs/k
    """

    command = "converge"
    without = ("method", "decide", "choices", "target", "target_as")
    everyday = ("out", "max_new_tokens", "limit", "k")
    paper: ClassVar[Mapping[str, object]] = {
        name: value for name, value in MeasureOptions.paper.items() if name not in ("method", "k")
    }

    out: Folder
    k: Draws = 20_000
    eta: Eta = 0.1
    repeats: int = Field(
        default=5, ge=1, le=1000, description="How often each prompt is sampled, each with its own seed."
    )
    error: float = Field(
        default=1.0, ge=1e-12, le=1e12, description="Recommend a K for this error of the potential, in nats²."
    )
    delta: Delta = 0.05
    lambdas: Annotated[Sequence[float], PlainValidator(_lambdas), Use("--lambda", typed_as=list[float])] = (
        Field(
            default=(0.1, 1.0, 16.0, 64.0, 256.0, 2048.0),
            description="Draw the chance of an error above this. Repeatable.",
        )
    )


def _outcomes(value: str | Sequence[str] | None) -> Sequence[str]:
    names = parse_names(value or ())
    if names and (len(names) != 2 or names[0] == names[1]):
        raise KdpsError(f"--outcomes takes two different answers, such as yes,no, not {list(names)}.")
    return names


class View(Options):
    """How prompts are placed on a map, and what its heights are."""

    panel = "Map"

    epsilon: Epsilon = None
    projection: Projection | None = Field(
        default=None,
        description="exact where the run has outcomes for it, and else umap. pca is quicker than that.",
    )
    outcomes: Annotated[Sequence[str], PlainValidator(_outcomes), Use(metavar="A,B", typed_as=str)] = Field(
        default=(), description="The two answers that get regions of their own on the exact plane."
    )
    embed_model: str | None = Field(
        default=None,
        description="Place prompts by this sentence-transformers model. all-MiniLM-L6-v2 for a server's run.",
    )
    columns: Annotated[Sequence[str], PlainValidator(parse_names), Use(metavar="A,B", typed_as=str)] = Field(
        default=(), description="Input columns to put in report.html, beside those that the run uses."
    )
    interpolation: Interpolation = Field(
        default="cubic", description="How the terrain between prompts is filled in."
    )
    value: Literal["potential", "margin"] = Field(
        default="potential", description="margin needs a run made with --target."
    )
    count_repeats: bool = Field(
        default=False, description="As the paper's code: 0 where the best response was drawn twice."
    )

    @property
    def wants_terrain(self) -> bool:
        """Whether the paper's terrain is asked for, by its projection or by an option that only it has."""
        has_its_options = self.embed_model or self.count_repeats or self.value == "margin"
        return bool(
            has_its_options or "interpolation" in self.model_fields_set or self.projection in ("umap", "pca")
        )

    @model_validator(mode="after")
    def _check_heights(self) -> Self:
        if self.wants_terrain and (self.projection == "exact" or self.outcomes):
            raise KdpsError(
                "The exact plane and its --outcomes go with no other --projection, nor with --embed-model, "
                "--interpolation, --value or --count-repeats. Leave out one of them."
            )
        if self.value == "margin" and (self.epsilon is not None or self.count_repeats):
            raise KdpsError(
                "--epsilon and --count-repeats are about the potential. Leave out them or --value."
            )
        if self.count_repeats and self.epsilon is not None:
            raise KdpsError(
                "--count-repeats draws values that no certificate backs. Leave out it or --epsilon."
            )
        return self


class MapOptions(View, Kinds):
    """Draw a run's decision potential surface, in pictures and in the run's page.

    Example: kdps map runs/first --format pdf --out runs/first-map
    """

    command = "map"
    everyday = ("outcomes", "columns", "kind", "title")


class CompareOptions(View, Publishing):
    """Show which answers changed from one model to another, and how the surface did.

    Example: kdps compare runs/before runs/after --max-changed 0.05 --out runs/change
    """

    command = "compare"
    without = ("interpolation", "value", "count_repeats")
    everyday = ("epsilon", "columns")

    epsilon: Epsilon = USUAL_EPSILON
    by: GroupBy = None
    max_changed: Annotated[float | None, Use(panel="Gate")] = Field(
        default=None,
        ge=0,
        le=1,
        description="Exit with 1 if a larger share of the prompts is changed, undecided, failed or unpaired.",
    )
