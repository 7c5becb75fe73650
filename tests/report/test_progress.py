"""The time left, against a simulated run whose clock counts one second for each node, and some for each batch."""

import re

import numpy as np
import pytest

from kdps.report import progress


@pytest.fixture
def clock(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(progress.time, "monotonic", lambda: now[0])
    return now


def seconds_left(capsys):
    hours, minutes, seconds = re.findall(r"(\d+):(\d+):(\d+) left", capsys.readouterr().err)[-1]
    return 3600 * int(hours) + 60 * int(minutes) + int(seconds)


@pytest.mark.parametrize("seed", range(3))
def test_the_time_left_is_near_the_truth_with_many_prompts_under_way(clock, capsys, seed):
    costs = np.random.default_rng(seed).gamma(3, 40, 100).astype(int) + 1
    lacking, bar = costs.copy(), progress.ProgressBar(shown=True)
    bar.begin(100, 0)
    ratios = []
    while (lacking > 0).sum() > 40:
        active = np.flatnonzero(lacking)[:50]
        lacking[active] -= 1
        clock[0] += len(active)
        bar.advance(costs[active[lacking[active] == 0]].tolist(), len(active))
        if (lacking == 0).sum() >= 3:
            ratios.append(seconds_left(capsys) / lacking.sum())

    assert 0.4 < min(ratios) <= max(ratios) < 2.5


def errors_of_time_left(clock, capsys, prompts, replies, spread, per_batch, seed):
    """The time shown over the true one, from a fifth of the run's time to four fifths. A batch has 240 replies."""
    random = np.random.default_rng(seed)
    logs = spread * (random.normal(size=(prompts, 1)) + random.normal(size=(prompts, replies))) / np.sqrt(2)
    lengths = np.ceil(40 * np.exp(logs)).clip(max=1024).astype(int)
    lacking, bar, shown = lengths.copy(), progress.ProgressBar(shown=True), {}
    clock[0] = 0
    bar.begin(prompts, 0)
    while lacking.any():
        active = np.flatnonzero(lacking.any(1))[: 240 // replies]
        nodes = np.count_nonzero(lacking[active])
        lacking[active] -= lacking[active] > 0
        clock[0] += per_batch + nodes
        bar.advance(lengths[active[~lacking[active].any(1)]].sum(1).tolist(), nodes)
        for hours, minutes, seconds in re.findall(r"(\d+):(\d+):(\d+) left", capsys.readouterr().err):
            shown[clock[0]] = 3600 * int(hours) + 60 * int(minutes) + int(seconds)
    end = clock[0]
    return np.array([left / (end - now) for now, left in shown.items() if 0.2 <= now / end <= 0.8])


@pytest.mark.parametrize("spread", [0.4, 1])
def test_a_large_files_time_left_is_within_a_factor_of_two_once_a_fifth_is_done(clock, capsys, spread):
    errors = errors_of_time_left(clock, capsys, 1200, 1, spread, 0, seed=0)
    assert 0.5 < errors.min() <= errors.max() < 2


def test_the_time_left_allows_for_the_slow_end_of_a_few_prompts_with_uneven_replies(clock, capsys):
    """How long the last reply runs is chance, so this can't hold in every run."""
    errors = [errors_of_time_left(clock, capsys, 30, 6, 1, 25, seed) for seed in range(6)]
    assert 0.5 < np.median(np.concatenate(errors)) < 2
    assert np.mean([np.mean((each > 0.5) & (each < 2)) for each in errors]) > 0.6


def test_later_rounds_count_from_the_start_and_run_down(clock, capsys):
    bar = progress.ProgressBar(shown=True)
    bar.begin(2, 0)
    bar.foresee(300)
    clock[0] = 100
    bar.advance([100], 100)
    assert seconds_left(capsys) == 100 + 300

    clock[0] = 200
    bar.advance([100], 100)
    bar.narrow(2)
    bar.foresee(400)
    clock[0] = 450
    bar.advance([300], 250)
    assert seconds_left(capsys) == 400 / 2
