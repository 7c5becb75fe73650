"""Long replies: rules read mostly their ends, and draws wait for room."""

import random

import pytest

from kdps.grading.rules import rule_for
from kdps.models.interface import OpenPrompt
from kdps.models.prefixes import Prefixes
from kdps.search.scheduler import run_searches
from kdps.search.tasks import Job
from kdps.sources.tree.drawing import Drawing, Start
from kdps.sources.tree.reader import Reader
from toy import Toy

PIECES = ["", " the", " cat", " sat", " New", " York", "er", ".", " far"]


def reader(name, length, targets=()):
    def decode(tokens):
        return "".join(PIECES[token] for token in tokens)

    return Reader(rule_for(name, {}, [], list(targets)), length, decode, PIECES, stop_tokens=[0])


@pytest.mark.parametrize("name", ["contains-target", "contains:New Yorker", "contains:^ far.* York"])
def test_a_reply_gets_the_answer_of_its_whole_text_wherever_that_is_settled(name):
    reading, chance = reader(name, 400, ["New York"]), random.Random(0)
    answers = set()
    for _ in range(60):
        tokens = [8, *chance.choices([1, 2, 3, 7], k=chance.randrange(300))]
        tokens += chance.choice([[4, 5], [4, 5, 6], [4]]) + chance.choices([1, 2, 3], k=90) + [0]
        closed = reading.reading.one(reading.whole(tuple(tokens)))
        assert closed.answer == reading.rule.answer(reading.decode(tokens))
        answers.add(closed.answer)
        if closed.answer == "yes":
            assert len(closed.reply.tokens) <= (tokens.index(4) + 4) * 9 / 8
    assert answers == {"yes", "no"}


def test_draws_that_wait_for_room_are_the_same_draws():
    def draws(room):
        model, prompt = Toy(len(PIECES), sharpness=0.5), OpenPrompt((1, 2), room)
        model.open = lambda _: model.open_prompts.add(prompt) or prompt
        drawing = Drawing(prompt, reader("contains:never", 40), None, 0)
        job = Job(prompt, drawing.finish(dict.fromkeys(range(50), Start((), 0.0)), 10**6, 40))
        steps = list(run_searches(model, [(0, (1, 2))], lambda *_: job))
        return [reply.tokens for reply in job.result.values()], max(nodes for nodes, _ in steps)

    (roomy, widest), (tight, narrow) = draws(10**6), draws(200)
    assert (len(tight), tight) == (50, roomy)
    assert narrow <= 5 < widest


def test_recalled_prefixes_are_those_of_the_nodes():
    prefixes, chance = Prefixes(), random.Random(0)
    texts = [tuple(chance.choices(range(3), k=12)) for _ in range(8)]
    paths = [prefixes.path(text).tolist() for text in texts]
    for depth in [*range(13), 3, 9]:
        some = chance.sample(range(len(texts)), 6)
        recalled = prefixes.recall(paths[at][depth] for at in some)
        assert all(tuple(recalled[paths[at][depth]]) == texts[at][:depth] for at in some)
