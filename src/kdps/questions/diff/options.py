"""The options of `kdps diff`, and those of each model's run in it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from kdps.errors import KdpsError
from kdps.options.base import Options
from kdps.options.groups import Decoding, GroupBy, Pictures
from kdps.options.settings import CHAT_TOKENS, ReplyLimit, Settings
from kdps.questions.answers.options import Odds
from kdps.store.files import remove_claimed


class Limits(Options):
    """When a rival fails."""

    panel = "Gate"

    max_differ: float | None = Field(
        default=None, ge=0, le=1, description="Exit with 1 if a larger share of the responses differ."
    )
    max_changed: float | None = Field(
        default=None, ge=0, le=1, description="Exit with 1 if a larger share of the answers change."
    )
    max_broken: float | None = Field(
        default=None,
        ge=0,
        le=1,
        description="Exit with 1 if a larger share of all answers go from right to wrong.",
    )
    max_kl: float | None = Field(
        default=None, ge=0, le=1e6, description="Exit with 1 if the mean KL is above this, in nats a token."
    )

    @property
    def limits(self) -> dict[str, float]:
        """The limits that were given, by keyword."""
        return {
            each.name: getattr(self, each.name) for each in self.given() if each.name in Limits.model_fields
        }


class GreedyRun(Decoding, Settings):
    """One model's greedy responses. The first model writes them, and each rival is set against those."""

    command = "diff"
    chooses_rule = True

    role: Literal["first", "rival"] = "first"

    def question_type(self) -> type[Any]:
        from kdps.questions.diff.question import Diff

        return Diff

    @property
    def compared_tokens(self) -> int:
        return 1


class DiffOptions(Limits, Pictures, Odds, Settings):
    """Find which answers a change to the model changed or broke, and whether to ship it.

    Example: kdps diff problems.csv --model NAME --against q4.gguf --target answer --out runs/q4
    """

    command = "diff"
    without = ("min_new_tokens", "revision", "server")
    everyday = Settings.everyday
    chooses_rule = True

    max_new_tokens: ReplyLimit = CHAT_TOKENS
    temperature: float | None = Field(
        default=None,
        ge=1e-6,
        le=1e6,
        description="If given, also find how each answer's probability moved, when sampling at this temperature.",
    )
    by: GroupBy = None

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> Self:
        """First withdraws an earlier verdict, so that it can't speak for a command that is refused."""
        if keywords.get("out") is not None:
            remove_claimed(Path(keywords["out"]), "diff")
        return super().from_keywords({name: value for name, value in keywords.items() if value is not None})

    @property
    def with_odds(self) -> bool:
        return self.temperature is not None

    @property
    def scores_choices(self) -> bool:
        return self.answer is not None and super().scores_choices

    def check_targets(self) -> None:
        super().check_targets()
        if self.max_broken is not None and self.target is None:
            raise KdpsError("--max-broken counts right answers that became wrong. Give --target COLUMN too.")

    @model_validator(mode="after")
    def _check_comparison(self) -> Self:
        for name, option in Odds.declared().items():
            if name in self.model_fields_set - Decoding.model_fields.keys() and not self.with_odds:
                raise KdpsError(f"{option.flag} is about the answers' probabilities. Give --temperature too.")
        if self.scores_choices:
            raise KdpsError(
                "kdps diff reads whole responses. With --choices, leave out --answer, or give final or first-mention."
            )
        return self
