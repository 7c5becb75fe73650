"""Boundaries that are known in closed form."""

import math
from types import SimpleNamespace

import numpy as np
import pytest

from kdps.paper.boundary.cells import border_cells
from kdps.paper.boundary.line import search_line
from kdps.paper.boundary.plane import search_plane
from kdps.paper.boundary.regions import Regions
from kdps.store.records import RaceResult

CORNERS = np.array([[0, 0], [1, 0], [0.5, math.sqrt(0.75)]])


class Formula:
    """A model whose responses' scores are functions of the place in the plane."""

    tolerance, odds_width = 1e-5, None

    def __init__(self, scores):
        self.scores, self.results = scores, []

    def at(self, weights):
        return self.scores(*(np.array(weights) @ CORNERS[: len(weights)]))

    def measure(self, points):
        for point in points:
            scores = self.at((1, 0) if isinstance(point, str) else point)
            best, second = np.argsort(scores)[::-1][:2].tolist()
            found = {
                "best": str(best),
                "best_tokens": [best],
                "runner_up_tokens": [second],
                "gap": scores[best] - scores[second],
            }
            self.results.append(RaceResult(index=len(self.results), status="exact", **found))
        return self.results[len(self.results) - len(points) :]

    def leads(self, contests):
        return [self.at(weights)[a] - self.at(weights)[b] for weights, (a,), (b,) in contests]


def plane(scores, resolution=129):
    model = Formula(scores)
    piece = search_plane(model, "ABC", CORNERS, resolution, "equal")
    regions = Regions(piece, [model.results[spot.result] for spot in piece.spots])
    truth = [[str(np.argmax(scores(x, y))) for x in regions.xs] for y in regions.ys]
    same = (np.array(regions.names)[regions.labels] == truth).all()
    return SimpleNamespace(regions=regions, evaluations=len(model.results), is_the_full_grid=same)


@pytest.mark.parametrize("radius", [0.15, 0.4])
def test_a_circle(radius):
    found = plane(lambda x, y: [0, radius**2 - (x - 0.5) ** 2 - (y - 0.4) ** 2])
    assert (found.is_the_full_grid, len(found.regions.regions)) == (True, 2)
    assert found.regions.length == pytest.approx(2 * math.pi * radius, rel=0.002)
    assert found.regions.curvature() == pytest.approx(1 / radius, rel=0.01)
    assert found.regions.distance(0, 0) == pytest.approx(math.hypot(0.5, 0.4) - radius, abs=1e-3)


def test_the_voronoi_cells_of_the_anchors():
    found = plane(lambda x, y: -((CORNERS - (x + 1e-6, y)) ** 2).sum(axis=1))  # No grid point is a tie.
    regions = found.regions
    assert (found.is_the_full_grid, len(regions.regions)) == (True, 3)
    rays = math.sqrt(0.75) / 3 - regions.ys[0] + 2 * (regions.xs[-1] - 0.5) / math.cos(math.pi / 6)
    assert regions.length == pytest.approx(rays, rel=0.01)
    assert regions.curvature() < 0.02
    assert [regions.distance(*corner) for corner in CORNERS] == pytest.approx([0.5] * 3, abs=1e-3)


def test_a_border_is_placed_exactly_although_each_side_has_its_own_runner_up():
    regions = plane(lambda x, y: [(lead := x + 0.3 * y - 0.6), lead - 1e-3, -lead, -lead - 1e-4], 33).regions
    x, y = np.concatenate(regions.borders).T
    assert x + 0.3 * y == pytest.approx(0.6, abs=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_refining_gives_the_full_grid_for_a_fifth_of_its_evaluations(seed):
    sites = np.random.default_rng(seed).random((7, 2))
    found = plane(lambda x, y: -((sites - (x + 0.05 * math.sin(9 * y), y)) ** 2).sum(axis=1))
    assert found.is_the_full_grid
    assert found.evaluations <= 129**2 / 5


@pytest.mark.parametrize("resolution", [2, 7, 50])
def test_one_answer_in_two_places_is_two_regions_at_any_resolution(resolution):
    regions = plane(lambda x, y: [0, abs(x - 0.5) - 0.3], resolution).regions
    assert len(regions.regions) == (1 if resolution == 2 else 3)
    assert (regions.distance(0, 0) is None) == (resolution == 2)


def test_a_response_that_wins_between_two_scan_points_is_found_at_the_root():
    model = Formula(lambda x, y: [-9 * (x - 0.3) - 20 * (x - 0.3) ** 3, 9 * (x - 0.3), 0.09])
    crossings = search_line(model, "AB", 5, "equal").crossings
    assert [(c["before"], c["after"], c["proven"]) for c in crossings] == [("0", "2", True), ("2", "1", True)]
    assert [c["t"] for c in crossings] == pytest.approx([0.29, 0.31], abs=2e-4)
    assert all(c["gap"] < 1e-3 for c in crossings)


def test_a_tie_on_a_scan_point_is_one_crossing():
    (crossing,) = search_line(Formula(lambda x, y: [0, x - 0.5]), "AB", 5, "equal").crossings
    assert (crossing["t"], crossing["gap"]) == (0.5, 0)


def test_a_jump_is_located_but_not_called_proven():
    (crossing,) = search_line(Formula(lambda x, y: [0, 1 if x > 0.3 else -1]), "AB", 5, "equal").crossings
    assert (crossing["t"], crossing["gap"], crossing["proven"]) == (pytest.approx(0.3, abs=1e-6), 1, False)


def test_borders_meet_in_one_point_where_three_regions_do():
    axis = np.linspace(0, 1, 12)
    places = np.stack(np.meshgrid(axis, axis), axis=-1) - [0.47, 0.52]
    scores = places @ [[3, -1, 0], [0, 2, -0.3]]
    ordered = np.sort(scores)
    cells = border_cells(axis, axis, scores.argmax(axis=2), ordered[..., 2] - ordered[..., 1], {})
    ends, counts = np.unique(cells.borders.reshape(-1, 2).round(9), axis=0, return_counts=True)
    assert np.bincount(counts)[[1, 3]].tolist() == [3, 1]  # Three ends at the frame, and one fork.
    assert ends[counts == 3][0] == pytest.approx([0.47, 0.52], abs=0.1)
