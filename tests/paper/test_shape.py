import numpy as np
import pytest
from scipy.spatial.distance import cdist

from kdps.paper.compare import shape
from kdps.paper.maps import neighbours

RANDOM = np.random.default_rng(0)
PLACES = RANDOM.random((200, 3)).astype(np.float32)
NEIGHBOURS = neighbours.nearest(PLACES, shape.NEIGHBOURS)


def values(gaps):
    return {
        name: statistic(np.ones(len(gaps))) for name, statistic in shape.shape_of(gaps, NEIGHBOURS).items()
    }


@pytest.mark.parametrize("block", [23, 2048])
def test_neighbours_are_those_of_brute_force(block, monkeypatch):
    monkeypatch.setattr(neighbours, "BLOCK", block)
    places = 50 + np.random.default_rng(2).normal(size=(200, 8)).astype(np.float32)
    assert (neighbours.nearest(places, 10) == cdist(places, places).argsort(axis=1)[:, 1:11]).all()


def test_among_many_rows_nearly_all_neighbours_are_found(monkeypatch):
    monkeypatch.setattr(neighbours, "MANY", 500)
    random = np.random.default_rng(4)
    turn = np.linalg.qr(random.normal(size=(300, 300))).Q
    places = (3 + random.normal(size=(1000, 300)) / np.arange(1, 301) ** 0.6 @ turn).astype(np.float32)
    truth = cdist(places, places).argsort(axis=1)[:, 1:11]
    assert (neighbours.nearest(places, 10) == truth).mean() > 0.99


def test_with_many_prompts_fewer_resamples_give_about_the_textbook_interval():
    before, after = np.random.default_rng(3).exponential(size=(2, shape.MANY))
    found = shape.change(shape.mean_of(before), shape.mean_of(after), shape.MANY)
    assert found["high"] - found["low"] == pytest.approx(
        2 * 1.96 * (after - before).std() / shape.MANY**0.5, rel=0.15
    )


def test_roughness_is_as_defined():
    gaps = RANDOM.exponential(size=200)
    steps, nearest = np.abs(gaps[:, None] - gaps), cdist(PLACES, PLACES).argsort(axis=1)[:, 1:11]
    roughness = np.take_along_axis(steps, nearest, axis=1).mean()
    assert values(gaps)["roughness"] == pytest.approx(roughness)
    assert values(gaps)["relative_roughness"] == pytest.approx(roughness / (steps.sum() / (200 * 199)))


def test_fragmentation_counts_patches():
    gaps, patch = RANDOM.permutation(201)[:200].astype(float), np.arange(200)
    thirds = np.digitize(gaps, np.quantile(gaps, [1 / 3, 2 / 3]), right=True)
    for at, others in enumerate(NEIGHBOURS[:, :3]):
        for other in others[thirds[others] == thirds[at]]:
            patch[patch == patch[other]] = patch[at]
    assert values(gaps)["fragmentation"] == pytest.approx(len(set(patch)) / 200)


def test_a_change_of_scale_changes_only_the_plain_roughness():
    gaps = RANDOM.exponential(size=200)
    assert values(gaps / 4) == pytest.approx(values(gaps) | {"roughness": values(gaps)["roughness"] / 4})


def test_a_slope_is_smooth_and_whole_until_it_is_shuffled_or_spiked():
    slope = PLACES[:, 0].astype(float)
    smooth, shuffled = values(slope), shape.shuffled_shape(slope, NEIGHBOURS)
    assert smooth["relative_roughness"] < 0.4
    assert shuffled["relative_roughness"] == pytest.approx(1, abs=0.02)
    assert smooth["fragmentation"] < shuffled["fragmentation"] / 4
    slope[7] = 9
    assert (smooth["spikes"], values(slope)["spikes"]) == (0, 1 / 200)


@pytest.mark.parametrize("name", shape.SHAPES)
def test_an_interval_rarely_finds_a_change_where_there_is_none(name, monkeypatch):
    monkeypatch.setattr(shape, "RESAMPLES", 200)
    random, covered = np.random.default_rng(1), 0
    for _ in range(100):
        before, after = (shape.shape_of(random.exponential(size=200), NEIGHBOURS)[name] for _ in range(2))
        found = shape.change(before, after, 200)
        covered += found["low"] <= 0 <= found["high"]
    assert covered >= 90
