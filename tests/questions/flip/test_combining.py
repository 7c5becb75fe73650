"""The search over combinations of edits, against trying them all."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from kdps.questions.flip.combining import Combining

COUNT = 9


class Trial(NamedTuple):
    leads: np.ndarray

    @property
    def flips(self):
        return self.leads.min() < 0


def world(seed, lead, interplay, count=COUNT):
    """Each edit moves the lead over two rivals, and so does each pair."""
    random = np.random.default_rng(seed)
    alone, together = random.normal(size=(count, 2)), interplay * random.normal(size=(count, count, 2))
    return lambda edits: Trial(
        lead + alone[list(edits)].sum(0) + sum(together[pair] for pair in combinations(edits, 2))
    )


def searched(trial, count=COUNT, **limits):
    def attempt(wanted):
        yield []
        return {edits: trial(edits) for edits in wanted}

    search = Combining(count, trial(()).leads, attempt, **limits)
    list(search.run())
    return search


@given(st.integers(0, 999), st.sampled_from([1, 2.5, 4, 20]))
def test_with_enough_tries_it_finds_the_fewest_edits(seed, lead):
    trial = world(seed, lead, 0.5)
    sizes = (
        size for size in (1, 2, 3) if any(trial(edits).flips for edits in combinations(range(COUNT), size))
    )
    search, fewest = searched(trial, max_edits=3, max_tries=1000), next(sizes, None)
    assert {len(edits) for edits in search.flips} == {fewest} - {None}
    assert fewest or (len(search.tried), search.ran_out) == (9 + 36 + 84, False)


@given(st.integers(0, 999), st.integers(1, 60))
def test_it_keeps_to_its_tries_and_a_flip_has_no_edit_to_spare(seed, tries):
    trial = world(seed, 3.5, 1)
    search = searched(trial, max_edits=3, max_tries=tries)
    assert len(search.tried) <= tries
    assert {(edit,) for edit in range(min(tries, COUNT))} <= search.tried.keys()
    for edits in search.flips[:1]:
        assert not any(trial(part).flips for part in combinations(edits, len(edits) - 1))
    assert search.flips or search.ran_out


def test_where_effects_add_up_the_first_pair_that_it_tries_is_the_closest():
    for seed in range(20):
        trial = world(seed, 30, 0, count=30)
        search = searched(trial, 30, max_edits=2, max_tries=31)
        assert list(search.tried)[-1] == min(
            combinations(range(30), 2), key=lambda pair: trial(pair).leads.min()
        )
