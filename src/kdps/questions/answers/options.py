"""The options of `kdps answers`."""

from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from kdps.errors import KdpsError
from kdps.options.base import Use
from kdps.options.groups import Budget, Sampling
from kdps.options.settings import Settings, TokenLimit


class Odds(Sampling):
    """The sampler, and how well its odds are to be known."""

    panel = "Search"

    budget: Budget = 100_000
    width: Annotated[float, Use(resume="any")] = Field(
        default=0.05, ge=1e-9, le=1, description="Go on until every answer's interval is this narrow."
    )
    confidence: float = Field(
        default=0.95,
        ge=1e-9,
        le=1,
        description="The chance that all of a prompt's statistical intervals hold.",
    )

    @model_validator(mode="after")
    def _check_confidence(self) -> Self:
        if self.confidence == 1:
            raise KdpsError(
                "No draws give --confidence 1. Give less, such as 0.99. The proven intervals are certain."
            )
        return self


class AnswersOptions(Odds, Settings):
    """Find how likely each answer is, however it is worded, with proof where that is cheap.

    Example: kdps answers prompts.txt --model HuggingFaceTB/SmolLM2-135M --stop . --out runs/answers
    """

    command = "answers"
    panel = "Search"
    without = ("min_new_tokens",)
    everyday = (*Settings.everyday, "width")
    chooses_rule = True

    max_new_tokens: TokenLimit = 32
    threshold: Annotated[float | None, Use(resume="any")] = Field(
        default=None,
        ge=1e-9,
        le=1,
        description="Stop as soon as the probability of being right is known to be above or below this.",
    )

    def question_type(self) -> type[Any]:
        from kdps.questions.answers.question import Answers

        return Answers

    @model_validator(mode="after")
    def _check_odds(self) -> Self:
        if self.threshold is not None and self.target is None:
            raise KdpsError("--threshold is about the probability of being right. Give --target COLUMN too.")
        if self.scores_choices and (self.temperature, self.top_p, self.top_k) != (1, 1, None):
            raise KdpsError(
                "--choices are scored with the model's own probabilities. Leave out --temperature, --top-p and "
                "--top-k, or read open responses with --answer final."
            )
        return self
