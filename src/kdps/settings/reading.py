"""The options that are chosen when a stored run is read."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from kdps.settings.measuring import Settings
from kdps.settings.options import Flag, OptionGroup, option

ExportFormat: TypeAlias = Literal["jsonl", "csv", "parquet"]

USUAL_EPSILON = 0.04  # A gap of 0.2 nats: 1.2 times as likely.


@dataclass(frozen=True, kw_only=True)
class Thresholds(OptionGroup):
    """The ε, δ and λ at which strata and error bounds are given."""

    epsilon: float | None = option(
        None,
        ["show", "export", "map", "boundary", "compare"],
        "Count a prompt as close to another answer (in the well) if its squared gap is under this. "
        "0.04 is a gap of 0.2 nats.",
        defaults={"compare": USUAL_EPSILON},
        least=0,
        most=1e12,
    )
    delta: float = option(
        0.05,
        ["export", "converge"],
        "δ of the error bounds: the share of estimates that may miss them.",
        least=1e-12,
        most=1,
    )
    lambda_: float = option(
        16.0, ["export"], "λ of Corollary 4.8.", least=0, most=1e12, typed_as=Flag("--lambda")
    )

    def epsilon_for(self, settings: Settings) -> float | None:
        """The given ε, or else the one that a run with these settings was decided at."""
        return settings.decide if self.epsilon is None else self.epsilon


@dataclass(frozen=True, kw_only=True)
class Listing(Thresholds):
    """The options of a run's summary."""

    top: int = option(5, ["show"], "How many prompts to list.", least=0, typed_as=Flag(default=10))


@dataclass(frozen=True, kw_only=True)
class Export(Thresholds):
    """The options of a run's records."""

    format: ExportFormat | None = option(None, ["export"], "By default --out's ending, or jsonl.")
