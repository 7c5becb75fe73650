"""The mean over all prompts, in the progress line."""

import math

import numpy as np

from kdps.questions.answers.mean import Parts
from kdps.questions.answers.options import AnswersOptions
from kdps.questions.answers.result import OddsResult
from kdps.questions.answers.so_far import Reached
from kdps.questions.answers.summary import estimate_text


class LiveMean:
    """Its interval is always for all the run's prompts, so at first it allows for those not yet reached."""

    def __init__(self, settings: AnswersOptions, prompts: int) -> None:
        self._name = "P(yes)" if settings.target is None else "accuracy"
        self._parts = Parts(prompts, settings.confidence)
        self._reached = Reached(prompts, settings.confidence)
        self._has_result = np.zeros(prompts, dtype=bool)

    def record(self, result: OddsResult) -> None:
        part = None if result.error else result.mean_part
        self._parts.add(result, part)
        self._reached.add(result, part)
        self._has_result[result.index] = True

    def text(self) -> str | None:
        if self._has_result.all():
            mean = self._parts.mean()
            return mean and f"{self._name} {estimate_text(mean.estimate, mean.low, mean.high)}"
        mean = self._reached.mean()
        if mean is None:
            return None
        low = (
            math.floor(1000 * mean.population_low) / 1000
        )  # At first it may be tiny, and would print as 5e-07.
        return f"{self._name} {estimate_text(mean.estimate, low, mean.population_high)}"
