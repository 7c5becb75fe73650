"""A stored boundary search, with the numbers that describe it."""

import math
from itertools import pairwise
from pathlib import Path
from typing import Literal, TypedDict

from kdps.errors import KdpsError
from kdps.paper.boundary.regions import Regions, wording
from kdps.questions.opened import open_run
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
    curvature: float | None  # Turning per length: 1 / radius for a circle. None for a list's slot.
    anchors: list[Anchor]
    crossings: list[Crossing]
    edits: list[WordEdit]


class Boundary:
    """A stored slice and results: `regions` in 2D, and `spans` of (start, end, answer) in 1D."""

    def __init__(self, folder: Path) -> None:
        self.slice = Slice.read(folder)
        self.run = open_run(folder / POINTS)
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

    def _anchor(self, at: int, name: str, spot: Spot) -> Anchor:
        is_filled = self.slice.kind == "template"
        prompt = self.run.prompts[spot.result].text if is_filled else self.slice.prompts[at]
        if self.regions:
            distance = self.regions.distance(spot.x, spot.y)
        else:
            distance = min((abs(each["t"] - spot.x) for each in self.slice.crossings), default=None)
        result = self.result_at(spot)
        return {
            "name": name,
            "prompt": prompt,
            "x": spot.x,
            "y": spot.y,
            "best": wording(result),
            "gap": result.gap,
            "distance": distance,
        }

    def _summary(self) -> BoundarySummary:
        piece = self.slice
        regions = self.regions
        if regions:
            patches = [(regions.names[region.label], region.share) for region in regions.regions]
        else:
            patches = [(name, end - start) for start, end, name in self.spans]
        shares = dict.fromkeys((name for name, _ in patches), 0.0)
        for name, share in patches:
            shares[name] += share
        resolution = [len(axis.positions) for axis in piece.axes]
        anchors = [self._anchor(at, *named) for at, named in enumerate(piece.anchors.items())]
        largest_first = sorted(shares, key=lambda name: -shares[name])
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
            "answers": [{"answer": name, "share": shares[name]} for name in largest_first],
            "length": regions.length if regions else None,
            "curvature": regions.curvature() if regions else None,
            "anchors": anchors,
            "crossings": piece.crossings,
            "edits": piece.edits,
        }
