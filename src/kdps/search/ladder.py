"""K-DPS for many K from one tree. The first k draws of K are the k-sample."""

from collections.abc import Sequence

import numpy as np

from kdps.arrays import Floats
from kdps.models.interface import OpenPrompt, Sampler
from kdps.search.frontier import Branches
from kdps.search.leaders import Leaders, Response
from kdps.search.sampled import SampledSearch
from kdps.search.stopping import StoppingCriteria


class LadderSearch(SampledSearch):
    """A sampled search that keeps separate leaders for each K, called a *rung*.

    A branch's floor is that of the smallest rung that holds one of its draws.
    """

    def __init__(
        self,
        prompt: OpenPrompt,
        stopping: StoppingCriteria,
        sampler: Sampler,
        *,
        ks: Sequence[int],
        seed: int,
        prune: bool,
    ) -> None:
        self.rungs = {k: Leaders() for k in sorted(ks)}
        super().__init__(prompt, stopping, sampler, k=max(ks), seed=seed, prune=prune)

    def _floors(self, branches: Branches) -> Floats | float:
        if not self._prune:
            return self._floor
        rung = np.searchsorted(list(self.rungs), self._deck.order[branches.draws], side="right")
        return np.array([leaders.floor for leaders in self.rungs.values()])[rung]

    @property
    def _floor(self) -> float:
        return self.rungs[min(self.rungs)].floor if self._prune else -np.inf

    def _offer(self, response: Response, draws: int) -> None:
        super()._offer(response, draws)
        for k, leaders in self.rungs.items():
            if self.drawn[-1].first < k:
                leaders.offer(response)
