"""The odds of answers on toy models, against listing every response."""

import math
from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kdps.grading.rules import rule_for
from kdps.models.interface import Sampler
from kdps.questions.answers.estimator.goal import Goal
from kdps.questions.answers.estimator.odds import OddsEstimator
from kdps.search.tasks import Job
from kdps.sources.tree import proof
from kdps.sources.tree.kept import Kept
from kdps.sources.tree.reader import Reader
from kdps.sources.tree.sample import TreeSample
from toy import Toy, every_response, sampler_distribution, search_one

PIECES = ["", "a", " A", "b", "7", "0", ".", " ", '{"x":', "}"]
RULES = [
    "final",
    "normalized",
    "last-number",
    "first-mention",
    "json:x",
    "contains:a b?",
    "contains-target",
    "a+b?",
]
SAMPLERS = [Sampler(), Sampler(0.6), Sampler(1.5, 4), Sampler(top_p=0.8), Sampler(2, 6, 0.9)]
TARGETS = ["a", "7"]


def reader_of(name, length, stops=()):
    def decode(tokens):
        return "".join(PIECES[token] for token in tokens)

    return Reader(rule_for(name, {}, [], TARGETS), length, decode, PIECES, {0}, stops)


def listed(model, reader, sampler):
    """Each answer's probability, from whole responses."""

    def logprobs(prefix):
        with np.errstate(divide="ignore"):
            return np.log(sampler_distribution(model.logprobs((1, *prefix)), sampler))

    def stops(tokens):
        return tokens[-1] == 0 or any(stop in reader.decode(tokens) for stop in reader.stops)

    truth = defaultdict(float)
    for logprob, tokens in every_response(logprobs, reader.max_length, stops):
        text = reader.decode(tokens)
        text = min([text, *(text.split(stop)[0] for stop in reader.stops)], key=len)
        truth[reader.rule.answer(text)] += math.exp(logprob)
    return truth


def searched(model, reader, sampler=SAMPLERS[0], seed=0, remote=False, budget=10**5, **goal):
    goal = Goal(**{"width": 0.1, "confidence": 0.95} | goal)
    made = []

    def start(prompt):
        under = None if sampler == Sampler() else sampler
        sample = TreeSample(prompt, reader, under, Kept(None, "", ""), seed, budget, is_remote=remote)
        made.append(OddsEstimator(sample, goal, reader.rule.only))
        return Job(prompt, made[0].run())

    search_one(model, start)
    return made[0], made[0].of_all.estimates(is_final=True)


@pytest.mark.parametrize("name", RULES)
@settings(max_examples=15)
@given(
    seed=st.integers(0, 999),
    sampler=st.sampled_from(SAMPLERS),
    stops=st.sampled_from([(), (".",), ("b7", "a ")]),
    budget=st.sampled_from([1, 5, 30, 10**5]),
    width=st.sampled_from([0.3, 0.05]),
)
def test_proven_intervals_always_hold_and_the_masses_add_up(name, seed, sampler, stops, budget, width):
    model, reader = Toy(len(PIECES), seed=seed), reader_of(name, 3, stops)
    truth = listed(model, reader, sampler)
    right = reader.rule.right_answers(TARGETS)
    search, estimates = searched(model, reader, sampler, budget=budget, width=width, right=right)
    assert search.nodes == len(model.asked) <= budget
    assert sum(search.of_all.tally.proven.values()) + search.of_all.tally.open_mass == pytest.approx(
        1, abs=1e-9
    )
    found = estimates.answers | ({None: estimates.no_answer} if estimates.no_answer else {})
    for answer in {*truth, *found}:
        odds = found.get(answer)
        low, high = (odds.proven_low, odds.proven_high) if odds else (0, estimates.any_other.proven_high)
        assert low - 1e-6 <= truth[answer] <= high + 1e-6
        assert not odds or odds.proven_low <= odds.low <= odds.p <= odds.high <= odds.proven_high
    of_right = search.of_right.estimates(is_final=True).of_any(right)
    assert of_right.proven_low - 1e-6 <= sum(truth[answer] for answer in right) <= of_right.proven_high + 1e-6
    if estimates.leader == "proven":
        assert next(iter(estimates.answers)) == max(truth.keys() - {None}, key=truth.get)
    if budget > 100:
        assert estimates.width <= width
        assert not search.ran_out
        assert sum(odds.p for odds in found.values()) == pytest.approx(1, abs=1e-4)
    else:
        assert sum(odds.p for odds in found.values()) + estimates.unassigned == pytest.approx(1)


@pytest.mark.parametrize(
    ("name", "remote"), [("contains:a b?", False), ("last-number", False), ("a+b?", True)]
)
def test_statistical_intervals_cover_although_the_run_stops_on_what_it_sees(name, remote, monkeypatch):
    """The proof is kept short and lists few children, so that the draws decide, and many start in a rest."""
    monkeypatch.setattr(proof, "FEWEST", 2)
    monkeypatch.setattr(proof, "ROOT_CHILDREN", 2)
    monkeypatch.setattr(OddsEstimator, "_prove", lambda _, sample: sample.prove(0, 1e-5, 1))
    model, reader, sampler = Toy(len(PIECES), sharpness=1), reader_of(name, 3), Sampler(1.2, 8)
    truth, runs, misses, means = listed(model, reader, sampler), 60, 0, Counter()
    for seed in range(runs):
        search, estimates = searched(model, reader, sampler, seed, remote, width=0.2, confidence=0.8)
        assert search.of_all.tally.draws.total() > 10
        found = estimates.answers | {None: estimates.no_answer or estimates.any_other}
        misses += any(
            not (odds := found.get(answer, estimates.any_other)).low - 1e-6 <= p <= odds.high + 1e-6
            for answer, p in truth.items()
        )
        means.update({answer: odds.p / runs for answer, odds in found.items()})
    assert misses <= 0.2 * runs
    assert {answer: means[answer] for answer in truth} == pytest.approx(truth, abs=0.02)


def test_what_a_prefix_can_still_reach_proves_the_leader_sooner():
    def widths(reader):
        return [searched(Toy(len(PIECES), 2, seed), reader, budget=8)[1].width for seed in range(20)]

    with_stems = reader_of("normalized", 6)
    without = replace(with_stems, rule=type(with_stems.rule)(with_stems.rule.answer))
    assert np.mean(widths(with_stems)) < 0.6 * np.mean(widths(without))


def test_a_threshold_stops_the_search_once_its_side_is_known():
    model, reader = Toy(len(PIECES), sharpness=0.5), reader_of("contains:a", 4)
    truth = listed(model, reader, Sampler())["yes"]
    whole, _ = searched(model, reader, width=0.01, right={"yes"})
    for threshold in truth - 0.25, truth + 0.25:
        search, estimates = searched(model, reader, width=0.01, right={"yes"}, threshold=threshold)
        odds = estimates.of_any({"yes"})
        assert odds.low > threshold if threshold < truth else odds.high < threshold
        assert search.nodes < whole.nodes / 2


def test_an_answer_that_was_never_met_keeps_a_positive_upper_bound():
    search, estimates = searched(Toy(len(PIECES)), reader_of("contains:zebra", 6))
    assert "yes" not in search.of_all.tally.examples
    assert 0 < estimates.answers["yes"].high <= 0.1


def test_cut_off_is_the_mass_that_reaches_the_limit_unsettled():
    model = Toy(len(PIECES))
    responses = every_response(lambda prefix: model.logprobs((1, *prefix)), 3, lambda tokens: tokens[-1] == 0)
    _, estimates = searched(model, reader_of("normalized", 3), width=1e-6)
    assert estimates.cut_off == pytest.approx(
        sum(math.exp(s) for s, tokens in responses if tokens[-1]), abs=1e-4
    )


@pytest.mark.parametrize("threshold", [None, 0.9])
def test_an_answer_that_one_draw_met_in_the_long_tail_takes_no_place_in_the_race(threshold):
    """Nearly every response has an answer of its own here, so a draw's share says nothing about its answer."""
    for seed in range(12):
        model, reader = Toy(len(PIECES), sharpness=0.7, seed=seed), reader_of("normalized", 6)
        search, estimates = searched(model, reader, width=0.2, right={"zebra"}, threshold=threshold)
        tally = search.of_all.tally
        strays = [
            answer for answer, draws in tally.draws.items() if draws == 1 and answer not in tally.proven
        ]
        assert strays
        for answer in set(strays) & set(list(estimates.answers)[:2]):
            assert estimates.answers[answer].p == pytest.approx(tally.found[answer])
