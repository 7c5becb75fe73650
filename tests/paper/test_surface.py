import numpy as np
import pytest

from kdps.paper.maps.borders import borders_of
from kdps.paper.maps.heights import ceiling
from kdps.paper.maps.placement import project
from kdps.paper.maps.terrain import AXIS, interpolate
from kdps.paper.maps.trust import trust_of

INTERPOLATIONS = ["nearest", "linear", "cubic"]


def scattered(count, seed=0):
    return np.random.default_rng(seed).random((count, 2))


@pytest.mark.parametrize("interpolation", INTERPOLATIONS)
@pytest.mark.parametrize("count", [1, 2, 3, 200, 4000])
def test_terrain_stays_within_the_measured_heights(interpolation, count):
    heights = np.random.default_rng(1).exponential(size=count) ** 3
    terrain = interpolate(scattered(count), heights, interpolation)
    assert heights.min() - 1e-9 <= np.nanmin(terrain) <= np.nanmax(terrain) <= heights.max() + 1e-9


@pytest.mark.parametrize("interpolation", INTERPOLATIONS)
def test_terrain_follows_a_slope_and_is_blank_far_from_prompts(interpolation):
    points = scattered(1000) * [1, 0.5]
    terrain = interpolate(points, points[:, 0], interpolation)
    x, y = np.meshgrid(AXIS, AXIS)
    assert np.nanmax(np.abs(terrain - x)[(x > 0.1) & (x < 0.9) & (y > 0.1) & (y < 0.4)]) < 0.05
    assert np.isnan(terrain[y > 0.57]).all()


def test_one_outlier_does_not_flatten_the_colours():
    assert ceiling(np.array([0.2, 0.5, 0.9, 1.0, 400.0])) == 1.0


def test_trust_tells_a_landscape_from_noise():
    points, noise = scattered(200), np.random.default_rng(5).random(200)
    assert trust_of(points, points[:, 0]).overall.value > 0.9
    assert "fair guide" in trust_of(points, points[:, 0]).verdict
    assert "means little" in trust_of(points, noise).verdict
    assert "means little" in trust_of(np.tile(points, (5, 1)), np.tile(noise, 5)).verdict
    assert trust_of(points[:5], noise[:5]) is None


def clustered(seed):
    """Seven clusters, some of which touch."""
    random = np.random.default_rng(seed)
    clusters = np.arange(350) % 7
    return random.random((7, 2))[clusters] + 0.04 * random.normal(size=(350, 2)), clusters, random


@pytest.mark.parametrize("seed", range(5))
def test_heights_that_differ_only_between_clusters_make_no_fair_guide(seed):
    points, clusters, random = clustered(seed)
    assert "whole clusters" in trust_of(points, clusters + 0.5 * random.normal(size=350)).verdict


def test_a_border_is_drawn_where_the_sides_meet_and_nowhere_for_sides_at_random():
    points = scattered(400)
    lines = borders_of(points, points[:, 0] > 0.5).lines
    assert np.abs(lines[..., 0] - 0.5).max() < 0.08
    assert np.linalg.norm(np.diff(lines, axis=1), axis=2).sum() > 0.7
    at_random = (borders_of(points, np.random.default_rng(seed).random(400) < 0.6) for seed in range(1, 21))
    assert sum(len(each.lines) > 0 for each in at_random) == 0


@pytest.mark.parametrize(
    ("count", "projection"), [(1, "umap"), (2, "umap"), (12, "umap"), (60, "umap"), (60, "pca")]
)
def test_any_number_of_prompts_is_placed_and_equal_ones_coincide(count, projection):
    embeddings = np.random.default_rng(0).normal(size=(count, 16)).astype(np.float32)
    embeddings[: count // 2] += 30
    points, _ = project(np.concatenate([embeddings, embeddings[:1]]), projection)
    assert ((points >= 0) & (points <= 1)).all()
    assert (points[0] == points[-1]).all()
    if count == 60:  # Each prompt's nearest neighbour is of its own cluster.
        distances = np.linalg.norm(points[:60, None] - points[:60], axis=2) + 9 * np.eye(60)
        assert ((distances.argmin(axis=1) < 30) == (np.arange(60) < 30)).all()
