"""A stored boundary search, with the numbers that describe it."""

import math
from itertools import pairwise
from pathlib import Path
from typing import Literal, TypedDict

from kdps.errors import KdpsError
from kdps.paper.boundary.regions import Regions, wording
from kdps.questions.table import open_run
from kdps.store.records import RaceResult
from kdps.store.slices import POINTS, Crossing, Slice, Spot, WordEdit


class Anchor(TypedDict):
    name: str
    prompt: str
    x: float
    y: float
    best: str
    gap: float | None
    distance: float | None  # To the nearest border that was found.


class AnswerShare(TypedDict):
    answer: str
    share: float


class BoundarySummary(TypedDict):
    """What `kdps boundary --json` prints."""

    kind: Literal["line", "plane", "template"]
    model: str
    odds: bool
    prompts: list[str]
    alignment: str | None  # How the prompts' lengths were matched: equal, faded or padded.
    resolution: list[int]  # Points along each axis.
    grid: int  # All the grid's points, of which `evaluations` were searched.
    evaluations: int
    unproven: int  # Points that ran out of budget, or have no proven leader.
    failed: int
    tolerance: float
    regions: int  # Connected patches of one answer. Cells that touch at a corner are connected.
    answers: list[AnswerShare]
    length: float | None  # Of all borders, in the picture's units.
    curvature: float | None  # Their turning per length, so 1 / radius for a circle. None if a slot is a list.
    anchors: list[Anchor]
    crossings: list[Crossing]
    edits: list[WordEdit]


class Boundary:
    """A stored slice with its results: `regions` in two dimensions, and in one `spans` of (start, end, answer)."""

    def __init__(self, folder: Path) -> None:
        self.slice, self.run = Slice.read(folder), open_run(folder / POINTS)
        self._stored = {result.index: result for result in self.run.results_as(RaceResult)}
        if any(spot.result not in self._stored for spot in [*self.slice.spots, *self.slice.anchors.values()]):
            raise KdpsError(f"{folder} lacks some of its results. Run the same `kdps boundary` again.")
        self.results = [self._stored[spot.result] for spot in self.slice.spots]
        self.regions = Regions(self.slice, self.results) if len(self.slice.axes) == 2 else None
        crossings = self.slice.crossings
        ends = pairwise([0.0, *(crossing["t"] for crossing in crossings), 1.0])
        answers = [wording(self.results[0]), *(crossing["after"] for crossing in crossings)]
        self.spans = [(start, end, name) for (start, end), name in zip(ends, answers, strict=True)]
        self.summary = self._summary()

    def result_at(self, spot: Spot) -> RaceResult:
        return self._stored[spot.result]

    def _summary(self) -> BoundarySummary:
        piece, regions = self.slice, self.regions
        if regions:
            patches = [(regions.names[region.label], region.share) for region in regions.regions]
        else:
            patches = [(name, end - start) for start, end, name in self.spans]
        shares = dict.fromkeys((name for name, _ in patches), 0.0)
        for name, share in patches:
            shares[name] += share
        resolution = [len(axis.positions) for axis in piece.axes]
        anchors: list[Anchor] = [
            {
                "name": name,
                "prompt": piece.prompts[at]
                if piece.kind != "template"
                else self.run.prompts[spot.result].text,
                "x": spot.x,
                "y": spot.y,
                "best": wording(self._stored[spot.result]),
                "gap": self._stored[spot.result].gap,
                "distance": (
                    regions.distance(spot.x, spot.y)
                    if regions
                    else min((abs(crossing["t"] - spot.x) for crossing in piece.crossings), default=None)
                ),
            }
            for at, (name, spot) in enumerate(piece.anchors.items())
        ]
        return {
            "kind": piece.kind,
            "model": self.run.manifest.model,
            "odds": self.run.settings.command == "answers",
            "prompts": piece.prompts,
            "alignment": piece.alignment,
            "resolution": resolution,
            "grid": math.prod(resolution),
            "evaluations": len({spot.result for spot in [*piece.spots, *piece.anchors.values()]}),
            "unproven": sum(not (result.is_proven or result.error) for result in self.results),
            "failed": sum(result.status == "error" for result in self.results),
            "tolerance": self.run.manifest.tolerance,
            "regions": len(patches),
            "answers": [
                {"answer": name, "share": shares[name]} for name in sorted(shares, key=lambda n: -shares[n])
            ],
            "length": regions.length if regions else None,
            "curvature": regions.curvature() if regions else None,
            "anchors": anchors,
            "crossings": piece.crossings,
            "edits": piece.edits,
        }
