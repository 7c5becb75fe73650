"""Where each prompt of a run lies on its map."""

import warnings
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.linalg import svds

from kdps.arrays import Floats
from kdps.errors import Notify, from_the_extra
from kdps.paper.maps.neighbours import distinct_rows
from kdps.paper.options import Projection, View
from kdps.report.run import Run

NEIGHBOURS = 100
MIN_DIST = 0.2
FEWEST_FOR_UMAP = 10


def project(embeddings: NDArray[np.float32], projection: Projection) -> tuple[Floats, Projection]:
    """Points [prompts, 2] in [0, 1], and the projection used: PCA if UMAP has too few prompts."""
    firsts, place = distinct_rows(embeddings)  # UMAP would scatter equal ones.
    distinct = embeddings if len(firsts) == len(embeddings) else embeddings[firsts]
    if len(distinct) < FEWEST_FOR_UMAP:
        projection = "pca"
    points = _umap(distinct) if projection == "umap" else _pca(distinct)
    low = points.min(axis=0)
    span = np.ptp(points, axis=0)
    flat = span <= 1e-6 * span.max()
    scaled = np.where(flat, 0.5, (points - low) / np.where(flat, 1, span))
    return scaled[place], projection


def _umap(embeddings: NDArray[np.float32]) -> NDArray[np.float64]:
    # It warns about TensorFlow, and that a fixed seed means one thread.
    with warnings.catch_warnings(action="ignore"):
        with from_the_extra("UMAP", "give --projection pca"):
            from umap import UMAP

        reducer = UMAP(n_neighbors=min(NEIGHBOURS, len(embeddings) - 1), min_dist=MIN_DIST, random_state=0)
        return np.asarray(reducer.fit_transform(embeddings), dtype=np.float64)


def _pca(embeddings: NDArray[np.float32]) -> NDArray[np.float64]:
    centred = embeddings - embeddings.mean(axis=0)
    points = np.zeros((len(embeddings), 2))
    if min(centred.shape) > FEWEST_FOR_UMAP:
        axes = svds(centred, 2, rng=0)[2][::-1]
    else:
        axes = np.linalg.svd(centred, full_matrices=False).Vh[:2]
    for at, axis in enumerate(axes):
        sign = np.sign(axis[np.abs(axis).argmax()])  # So that the axis always points one way.
        points[:, at] = centred @ axis * sign
    return points


EMBED_MODEL = "sentence-transformers/all-MiniLM-L6-v2"

Embed: TypeAlias = Callable[[Sequence[str], str], NDArray[np.float32]]
"""Gives a vector for each text, from the embedding model of that name."""


class Placer:
    """Places prompts by the hidden states that their run stored, or else by what `embed` gives."""

    def __init__(self, view: View, embed: Embed, notify: Notify) -> None:
        self.view = view
        self._embed = embed
        self._notify = notify
        self._kept: tuple[Run, NDArray[np.float32]] | None = None  # A comparison asks twice.

    def place(self, run: Run) -> tuple[Floats, Projection]:
        """The points of the prompts that didn't fail, and the projection that was used."""
        wanted = self.view.projection or "umap"
        cached = run.coordinates(self._cache_name(run, wanted))
        if cached:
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
            name = self._embed_model(run)
            if name is None:
                self._kept = run, run.embeddings(run.placed())
            else:
                texts = [prompt.text for prompt in run.prompts.take(run.placed())]
                self._kept = run, self._embed(texts, name)
        return self._kept[1]

    def _embed_model(self, run: Run) -> str | None:
        return self.view.embed_model or (EMBED_MODEL if run.manifest.server else None)

    def _cache_name(self, run: Run, projection: Projection) -> str:
        return " of ".join(filter(None, [projection, self._embed_model(run)]))
