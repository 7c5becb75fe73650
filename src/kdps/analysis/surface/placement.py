"""Where each prompt of a run lies on its map."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from kdps.analysis.records.run import Run
from kdps.analysis.surface.projection import FEWEST_FOR_UMAP, project
from kdps.arrays import Floats
from kdps.errors import Notify
from kdps.settings.view import Projection, View

EMBED_MODEL = "sentence-transformers/all-MiniLM-L6-v2"

Embed: TypeAlias = Callable[[Sequence[str], str], NDArray[np.float32]]
"""Gives a vector for each text, from the embedding model of that name."""


class Placer:
    """Places prompts by the hidden states that their run stored, or else by what `embed` gives."""

    def __init__(self, view: View, embed: Embed, notify: Notify) -> None:
        self.view, self._embed, self._notify = view, embed, notify
        self._kept: tuple[Run, NDArray[np.float32]] | None = None  # A comparison needs its first run's twice.

    def place(self, run: Run) -> tuple[Floats, Projection]:
        """The points of the prompts that didn't fail, and the projection that was used."""
        wanted = self.view.projection
        if cached := run.coordinates(self._cache_name(run, wanted)):
            return np.array(list(cached.values())), wanted
        placed = run.placed()
        if wanted == "umap" and len(placed) >= FEWEST_FOR_UMAP:
            self._notify("UMAP can take minutes to place the prompts. --projection pca takes seconds.")
        points, projection = project(self.embeddings(run), wanted)
        run.save_coordinates(points, self._cache_name(run, projection))
        return points, projection

    def embeddings(self, run: Run) -> NDArray[np.float32]:
        """A row for each prompt that didn't fail."""
        if self._kept is None or self._kept[0] is not run:
            if (name := self._embed_model(run)) is None:
                self._kept = run, run.embeddings(run.placed())
            else:
                self._kept = (
                    run,
                    self._embed([prompt.text for prompt in run.prompts.take(run.placed())], name),
                )
        return self._kept[1]

    def _embed_model(self, run: Run) -> str | None:
        return self.view.embed_model or (EMBED_MODEL if run.manifest.server else None)

    def _cache_name(self, run: Run, projection: Projection) -> str:
        return " of ".join(filter(None, [projection, self._embed_model(run)]))
