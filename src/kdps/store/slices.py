"""`boundary.json`: where the points of a boundary search lie. Their results are the run in `points/`."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from kdps.errors import KdpsError, first_line
from kdps.store.files import replacing
from kdps.store.manifest import FORMAT, check_format

SLICE = "boundary.json"
POINTS = "points"


class Axis(NamedTuple):
    """A slot's axis runs from 0 to 1, and has the slot's `values` at its `positions`. A list's are cells."""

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


@dataclass(frozen=True)
class Slice:
    kind: Literal["line", "plane", "template"]
    prompts: list[str]
    axes: list[Axis]
    spots: list[Spot]
    anchors: dict[str, Spot]
    alignment: str | None = None
    # Beside a border of a plane: two places in `spots`, and at the first how far its answer leads the second's.
    leads: list[tuple[int, int, float]] = field(default_factory=list)
    crossings: list[dict[str, Any]] = field(default_factory=list)
    edits: list[dict[str, Any]] = field(default_factory=list)
    request: str = ""  # What was asked beyond the run's own prompts and settings, as JSON.

    def write(self, folder: Path) -> None:
        with replacing(folder / SLICE) as file:
            file.write(json.dumps({"kdps_format": FORMAT, **asdict(self)}).encode() + b"\n")

    @staticmethod
    def read(folder: Path) -> "Slice":
        try:
            stored = json.loads((folder / SLICE).read_bytes())
            check_format(folder, stored.pop("kdps_format"))
            stored["axes"] = [Axis(*axis) for axis in stored["axes"]]
            stored["spots"] = [Spot(*spot) for spot in stored["spots"]]
            stored["anchors"] = {name: Spot(*spot) for name, spot in stored["anchors"].items()}
            return Slice(**stored)
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise KdpsError(
                f"{folder / SLICE} can't be read ({first_line(error)}). Run the same `kdps boundary` again."
            ) from error
