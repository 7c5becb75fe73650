"""The options that `boundary`, `converge`, `compare` and `diff` have of their own."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from kdps.settings.options import Flag, OptionGroup, option
from kdps.settings.parsing import parse_lambdas, parse_slots, typed_slots
from kdps.settings.reading import Thresholds


@dataclass(frozen=True, kw_only=True)
class Grid(OptionGroup):
    """The points that a boundary search scans."""

    slots: Mapping[str, str | Iterable[str | float]] = option(
        {},
        ["boundary"],
        "A range, 0:100 or 0:1:0.05, or a list, a,b. Up to two.",
        parse=parse_slots,
        typed_as=Flag("--slot", "NAME=VALUES", list[str], typed_slots),
    )
    resolution: int | None = option(
        None,
        ["boundary"],
        "Points along an axis: 65 on a line, 129 on a plane, 33 for two slots.",
        least=2,
        most=1025,
    )


@dataclass(frozen=True, kw_only=True)
class Accuracy(Thresholds):
    """How close sampled estimates should come to the true potential, and how often that is tried."""

    repeats: int = option(
        5, ["converge"], "How often each prompt is sampled, each with its own seed.", least=1, most=1000
    )
    error: float = option(
        1.0, ["converge"], "Recommend a K for this error of the potential, in nats².", least=1e-12, most=1e12
    )
    lambdas: tuple[float, ...] = option(
        (0.1, 1.0, 16.0, 64.0, 256.0, 2048.0),
        ["converge"],
        "Draw the chance of an error above this. Repeatable.",
        parse=parse_lambdas,
        typed_as=Flag("--lambda", type=list[float]),
    )


@dataclass(frozen=True, kw_only=True)
class Comparing(OptionGroup):
    """How a comparison groups its prompts, and when it fails."""

    by: str | None = option(
        None, ["compare", "diff"], "Also give every number for each value of this column."
    )
    max_differ: float | None = option(
        None,
        ["diff"],
        "Exit with 1 if a larger share of the responses differ.",
        panel="Gate",
        least=0,
        most=1,
    )
    max_changed: float | None = option(
        None,
        ["compare", "diff"],
        "Exit with 1 if a larger share of the answers change.",
        helps={
            "compare": "Exit with 1 if a larger share of the prompts is changed, undecided, failed or unpaired."
        },
        panel="Gate",
        least=0,
        most=1,
    )
    max_broken: float | None = option(
        None,
        ["diff"],
        "Exit with 1 if a larger share of all answers go from right to wrong.",
        panel="Gate",
        least=0,
        most=1,
    )
    max_kl: float | None = option(
        None,
        ["diff"],
        "Exit with 1 if the mean KL is above this, in nats a token.",
        panel="Gate",
        least=0,
        most=1e6,
    )

    @property
    def limits(self) -> dict[str, float]:
        """The limits that were given, by keyword."""
        return {each.name: getattr(self, each.name) for each in self.given() if each.name != "by"}
