"""The prompts that lie between two or three anchors, in the space of input embeddings."""

from collections.abc import Sequence

import numpy as np

from kdps.arrays import Floats
from kdps.errors import KdpsError, Notify, PromptError
from kdps.models.prefixes import Tokens
from kdps.sources.interface import Planner
from kdps.sources.tree.source import Tree
from kdps.store.records import Prompt

NAMES = "ABC"
FAINT = 1e-12  # A token this little present is left out.


class Mixture:
    """Makes the prompt that lies at given weights of the anchors.

    Anchors are aligned token by token with the longest. A token that an anchor lacks fades out
    towards it. So each anchor is exactly its own prompt, and the way between them is continuous.
    Where the model can't fade a token, the shorter anchor repeats its previous token instead.
    """

    def __init__(self, tree: Tree, planner: Planner, anchors: Sequence[Prompt], notify: Notify) -> None:
        from kdps.models.local.model import LocalModel  # Bad input needn't wait for torch.

        model = tree.engine.model
        if not isinstance(model, LocalModel):
            raise TypeError("Only a local model takes input embeddings.")
        length = tree.engine.settings.max_new_tokens
        encoded = []
        spellings = set()
        for name, anchor in zip(NAMES, anchors, strict=False):
            try:
                plan, tokens = tree.planned(planner, anchor)
            except PromptError as error:
                raise KdpsError(f"Prompt {name}: {error}") from error
            encoded.append(tokens)
            spellings.add(tuple(plan.given))
        if len(spellings) > 1:
            raise KdpsError(
                "The choices have other tokens after one prompt than after another. End the prompts alike."
            )
        if len(set(encoded)) < len(encoded):
            raise KdpsError(
                "Two of the prompts are the same to the model, so nothing lies between. Change one."
            )
        longest = max(encoded, key=len)
        self._blends = model.tree.blends
        # [anchors, positions]
        self._present = np.array([align(tokens, longest) for tokens in encoded])
        self._tokens = np.tile(longest, (len(anchors), 1))
        self._tokens[self._present] = np.concatenate(encoded)
        self.alignment = "equal" if self._present.all() else "faded"
        if self.alignment == "faded" and not model.can_fade(longest, len(longest) + length):
            self.alignment = "padded"
            places = np.maximum(self._present.cumsum(axis=1) - 1, 0)
            self._tokens = np.array(
                [np.array(tokens)[at] for tokens, at in zip(encoded, places, strict=True)]
            )
            self._present[:] = True
            notify(
                "The prompts differ in length and this model can't fade a token out, so a shorter one repeats "
                "tokens and may answer otherwise than it does alone. Prompts of equal length avoid that."
            )

    def tokens(self, weights: Sequence[float]) -> Tokens:
        presence = np.where(self._present.all(axis=0), 1, np.clip(np.array(weights) @ self._present, 0, 1))
        pairs = zip(self._tokens.T.tolist(), presence.tolist(), strict=True)
        return tuple(self._blends.token(tokens, weights, share) for tokens, share in pairs if share > FAINT)

    def corners(self) -> Floats:
        """Three anchors' places [3, 2] in their plane, to scale, with A at (0, 0), B at (1, 0)."""
        a, b, c = (
            (self._blends.vectors(tokens.tolist()) * present[:, None]).ravel()
            for tokens, present in zip(self._tokens, self._present, strict=True)
        )
        unit = float(np.linalg.norm(b - a)) or np.inf
        x = (c - a) @ (b - a) / unit**2
        y = np.linalg.norm(c - a - x * (b - a)) / unit
        if not y > 1e-6:
            raise KdpsError(
                "The three prompts lie on one line in the model's embeddings. Change one, or give two."
            )
        return np.array([[0, 0], [1, 0], [x, y]])


def align(tokens: Tokens, longest: Tokens) -> list[bool]:
    """Align `tokens` to `longest` by dynamic programming: both ends fixed, and most matches."""
    spare = len(longest) - len(tokens)
    others = np.array(longest)
    # best[i, s]: the most matches up to token i, if s positions are skipped before it.
    best = np.full((len(tokens), spare + 1), -np.inf)
    best[0, 0] = 0
    for at in range(1, len(tokens)):
        best[at] = np.maximum.accumulate(best[at - 1]) + (others[at : at + spare + 1] == tokens[at])
    taken = [False] * len(longest)
    skipped = spare
    for at in reversed(range(len(tokens))):
        taken[at + skipped] = True
        skipped = int(best[at - 1, : skipped + 1].argmax())
    return taken
