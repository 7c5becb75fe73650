"""`boundary.json`: where the points of a boundary search lie. Their results are the run in `points/`."""

import json
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Literal, NamedTuple, NotRequired, TypedDict

from kdps.errors import KdpsError, first_line
from kdps.store.files import replacing
from kdps.store.versions import FORMAT, check_format, check_known

SLICE = "boundary.json"
POINTS = "points"


class Axis(NamedTuple):
    """One dimension of a slice. A slot's runs from 0 to 1, with its `values` at the `positions`."""

    name: str
    positions: list[float]
    values: list[str] | None = None
    continuous: bool = True

    @property
    def limits(self) -> tuple[float, float]:
        return (0.0, 1.0) if self.values else (self.positions[0], self.positions[-1])


class Spot(NamedTuple):
    """A measured point: its index in the run, and its place."""

    result: int
    x: float
    y: float = 0.0


class Crossing(TypedDict):
    """A place on a line or a slot's range where the answer changes. `between` are the slot's values beside it."""

    t: float
    gap: float | None
    before: str
    after: str
    proven: bool
    between: NotRequired[list[str]]


class WordEdit(TypedDict):
    """Two real prompts, one word apart, with different answers."""

    before_prompt: str
    after_prompt: str
    before: str
    after: str
    before_gap: float | None
    after_gap: float | None
    proven: bool


@dataclass(frozen=True)
class Slice:
    """A line, plane or template through the space of prompts, with the points that were measured on it."""

    kind: Literal["line", "plane", "template"]
    prompts: list[str]
    axes: list[Axis]
    spots: list[Spot]
    anchors: dict[str, Spot]
    alignment: str | None = None
    # Beside a border of a plane: two places in `spots`, and at the first how far its answer leads the second's.
    leads: list[tuple[int, int, float]] = field(default_factory=list)
    crossings: list[Crossing] = field(default_factory=list)
    edits: list[WordEdit] = field(default_factory=list)
    request: str = ""  # What was asked beyond the run's own prompts and settings, as JSON.

    def write(self, folder: Path) -> None:
        with replacing(folder / SLICE) as file:
            file.write(json.dumps({"kdps_format": FORMAT, **asdict(self)}).encode() + b"\n")

    @staticmethod
    def read(folder: Path) -> "Slice":
        try:
            stored = json.loads((folder / SLICE).read_bytes())
            check_format(folder, stored.pop("kdps_format"))
            check_known(folder, stored, [spec.name for spec in fields(Slice)])
            stored["axes"] = [Axis(*axis) for axis in stored["axes"]]
            stored["spots"] = [Spot(*spot) for spot in stored["spots"]]
            stored["anchors"] = {name: Spot(*spot) for name, spot in stored["anchors"].items()}
            return Slice(**stored)
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise KdpsError(
                f"{folder / SLICE} can't be read ({first_line(error)}). Run the same `kdps boundary` again."
            ) from error
