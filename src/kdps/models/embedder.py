"""Embeds prompts with a model of their own, for runs whose model shows no hidden states."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from kdps.errors import KdpsError, first_line, from_the_extra
from kdps.hub import hub_or_cache


def embed(texts: Sequence[str], name: str) -> NDArray[np.float32]:
    """Embed texts as unit vectors. Each distinct text runs once, so equal texts agree exactly."""
    # They load torch, which most maps don't need.
    with from_the_extra("Placing prompts by their text", "read the run with `kdps show`"):
        from sentence_transformers import SentenceTransformer

    from kdps.models.checkpoints.loading import quiet

    places = {text: at for at, text in enumerate(dict.fromkeys(texts))}
    try:
        with quiet(), hub_or_cache(name):
            vectors = SentenceTransformer(name).encode(list(places), normalize_embeddings=True)
    except Exception as error:  # Each library on the way has errors of its own.
        raise KdpsError(
            f"Can't place the prompts with {name} ({first_line(error)[:200]}). Check the network, "
            "or give a sentence-transformers model or its folder as --embed-model."
        ) from error
    return np.asarray(vectors, dtype=np.float32)[[places[text] for text in texts]]
