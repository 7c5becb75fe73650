"""The options of `kdps trace`."""

from typing import Self

from pydantic import Field, model_validator

from kdps.errors import KdpsError
from kdps.options.base import refuse_together
from kdps.options.groups import Budget, Decoding
from kdps.options.settings import Settings, TokenLimit


class TraceOptions(Decoding, Settings):
    """Follow a long response token by token, and find where it is nearest to changing.

    Example: kdps trace demo --limit 5 --model HuggingFaceTB/SmolLM2-135M-Instruct --out runs/trace
    """

    command = "trace"
    panel = "Trace"
    without = ("choices", "target_as")
    everyday = (*Settings.everyday, "response")

    max_new_tokens: TokenLimit = 256
    budget: Budget = 20_000
    window: int = Field(
        default=1, ge=1, description="Compare continuations of this many tokens at each position."
    )
    response: str | None = Field(
        default=None, description="The column with the response to follow. Else the greedy one."
    )
    probe: int = Field(
        default=8,
        ge=0,
        description="With a rule, follow the runner-up to its own answer at this many of the closest positions.",
    )

    @property
    def awaits_rule(self) -> bool:
        return self.answer is None and self.target is not None

    @property
    def judges_replies(self) -> bool:
        return self.answer is not None or self.target is not None

    @property
    def follows_answer(self) -> bool:
        """Whether it looks for the token that decides the answer."""
        return self.rule is not None and self.probe > 0

    @property
    def compared_tokens(self) -> int:
        return self.window

    @property
    def generated_tokens(self) -> int:
        return 0 if self.response else self.max_new_tokens

    @property
    def columns(self) -> list[str]:
        return super().columns if self.response is None else [*super().columns, self.response]

    @model_validator(mode="after")
    def _check_rule(self) -> Self:
        if not self.judges_replies and any(option.name == "probe" for option in self.given()):
            raise KdpsError("--probe is about the traced response's answer. Give --answer or --target too.")
        refuse_together(self, "window", "answer", "target")
        return self
