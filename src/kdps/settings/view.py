"""The options of a map, declared once like those of a measurement."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal, TypeAlias

from kdps.errors import KdpsError
from kdps.settings.options import check_fields, option

Projection: TypeAlias = Literal["umap", "pca"]
Interpolation: TypeAlias = Literal["nearest", "linear", "cubic"]


@dataclass(frozen=True, kw_only=True)
class View:
    projection: Projection = option("umap", "Map", "How prompts are placed. pca is quicker.")
    embed_model: str | None = option(
        None, "Map", "Place prompts by this sentence-transformers model. all-MiniLM-L6-v2 for a server's run."
    )
    interpolation: Interpolation = option("cubic", "Map", "How the terrain between prompts is filled in.")
    value: Literal["potential", "margin"] = option(
        "potential", "Map", "margin needs a run made with --target."
    )
    epsilon: float | None = option(
        None, "Map", "Draw this potential's isohypse, and mark the prompts by their side.", least=0, most=1e12
    )
    count_repeats: bool = option(
        False, "Map", "As the paper's code: 0 where the best response was drawn twice."
    )

    def __post_init__(self) -> None:
        check_fields(self)
        if self.value == "margin" and (self.epsilon is not None or self.count_repeats):
            raise KdpsError(
                "--epsilon and --count-repeats are about the potential. Leave out them or --value."
            )
        if self.count_repeats and self.epsilon is not None:
            raise KdpsError(
                "--count-repeats draws values that no certificate backs. Leave out it or --epsilon."
            )

    @staticmethod
    def of(options: Mapping[str, Any]) -> "View":
        names = [spec.name for spec in fields(View)]
        if unknown := sorted(set(options) - set(names)):
            raise KdpsError(f"map has no option {unknown[0]!r}. Its options are {', '.join(names)}.")
        return View(**options)
