"""Places prompts in the unit square by their embeddings."""

import warnings

import numpy as np
from numpy.typing import NDArray

from kdps.analysis.neighbours import distinct_rows
from kdps.settings.view import Projection

NEIGHBOURS = 100
MIN_DIST = 0.2
FEWEST_FOR_UMAP = 10


def project(
    embeddings: NDArray[np.float32], projection: Projection
) -> tuple[NDArray[np.float64], Projection]:
    """Points [prompts, 2] in [0, 1], and the projection that was used: PCA where UMAP has too few prompts."""
    firsts, place = distinct_rows(embeddings)  # UMAP would scatter equal ones.
    distinct = embeddings if len(firsts) == len(embeddings) else embeddings[firsts]
    if len(distinct) < FEWEST_FOR_UMAP:
        projection = "pca"
    points = _umap(distinct) if projection == "umap" else _pca(distinct)
    low, span = points.min(axis=0), np.ptp(points, axis=0)
    flat = span <= 1e-6 * span.max()
    scaled = np.where(flat, 0.5, (points - low) / np.where(flat, 1, span))
    return scaled[place], projection


def _umap(embeddings: NDArray[np.float32]) -> NDArray[np.float64]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # About TensorFlow, and that a fixed seed means one thread.
        from umap import UMAP

        reducer = UMAP(n_neighbors=min(NEIGHBOURS, len(embeddings) - 1), min_dist=MIN_DIST, random_state=0)
        return np.asarray(reducer.fit_transform(embeddings), dtype=np.float64)


def _pca(embeddings: NDArray[np.float32]) -> NDArray[np.float64]:
    from sklearn.decomposition import PCA

    points = np.zeros((len(embeddings), 2))
    if axes := min(2, len(embeddings) - 1, embeddings.shape[1]):
        points[:, :axes] = PCA(axes, random_state=0).fit_transform(embeddings)
    return points
