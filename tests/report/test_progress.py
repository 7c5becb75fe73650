"""The time left, against a simulated run whose clock counts one second for each node."""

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
