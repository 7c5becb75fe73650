"""The options of `kdps measure`."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar, Literal, Self, TypeAlias

from pydantic import BeforeValidator, Field, PlainValidator, model_validator

from kdps.options.base import Options, Use, refuse_together
from kdps.options.groups import Budget, Seed, refuse_zero
from kdps.options.settings import Settings

Draws: TypeAlias = Annotated[
    int, Field(ge=1, le=10_000_000, description="Draws for each prompt."), Use("-k", panel="Sampling")
]
Eta: TypeAlias = Annotated[
    float | None,
    Field(ge=0, le=100, description="Search this far under the runner-up, for the local bound and its K."),
    Use(needs="whole_distribution"),
]


class Drawn(Options):
    """How the sampled method draws. Scores stay the model's raw ones, as in the paper."""

    panel = "Sampling"
    resume = "same"

    top_p: float = Field(
        default=0.9, ge=1e-9, le=1, description="Draw from the best tokens that hold this share."
    )
    top_k: int | None = Field(default=None, ge=1, description="Draw from this many best tokens.")
    temperature: Annotated[float, BeforeValidator(refuse_zero)] = Field(
        default=1.0, ge=1e-6, le=1e6, description="Divides the logits that tokens are drawn from."
    )
    seed: Seed = 0


class MeasureOptions(Drawn, Settings):
    """Find each prompt's two most likely responses, and the gap between them.

    Example: kdps measure prompts.txt --model HuggingFaceTB/SmolLM2-135M --max-new-tokens 4 --out runs/first
    """

    command = "measure"
    panel = "Search"
    paper: ClassVar[Mapping[str, object]] = {
        "method": "sample", "k": 2500, "top_p": 0.9, "max_new_tokens": 32, "max_chars": 64, "limit": 2000,
    }  # fmt: skip

    method: Literal["exact", "sample"] = Field(
        default="exact", description="exact proves the two best responses; sample is the paper's K-DPS."
    )
    budget: Budget = 20_000
    decide: float | None = Field(
        default=None, ge=0, le=1e12, description="Stop each search once its side of this potential is proven."
    )
    eta: Eta = None
    preset: Annotated[Literal["paper"] | None, Use(resume="unstored")] = Field(
        default=None,
        description="paper: K = 2,500, top-p 0.9, 32 new tokens, 2,000 prompts cut to 64 characters.",
    )
    k: Draws = 2500
    all_samples: Annotated[bool, Use(panel="Sampling")] = Field(
        default=False, description="Finish every draw, even those that can't matter."
    )
    ladder: Annotated[
        Sequence[int], PlainValidator(tuple)
    ] = ()  # Also give the estimate for each of these K.

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> Self:
        preset = cls.paper if keywords.get("preset") == "paper" else {}
        return super().from_keywords({**preset, **keywords})

    def unused(self) -> Sequence[str]:
        if self.method == "sample":
            return ("budget",)
        if self.eta is not None:  # The local bound is about a sampler, though it draws nothing.
            return ("seed", "all_samples")
        return ("k", "top_p", "top_k", "temperature", "seed", "all_samples")

    @model_validator(mode="after")
    def _check_search(self) -> Self:
        if self.scores_choices:
            refuse_together(self, "choices", "method", "eta")
        refuse_together(self, "eta", "method", "decide")
        refuse_together(self, "decide", "all_samples", "target")
        return self
