"""A model small enough to enumerate, and brute force over it."""

import functools
import math

import numpy as np
import torch
from scipy.special import log_softmax

from kdps.models.interface import Children, OpenPrompt, Query
from kdps.models.local.children import Answers
from kdps.search.scheduler import run_searches


class Toy:
    """Each prefix has its own random distribution. A higher `sharpness` makes them more peaked."""

    live_tokens = np.inf

    def __init__(self, vocabulary=5, sharpness=1.5, seed=0, batch_size=64, lookahead=0):
        self.vocabulary, self.batch_size, self.lookahead = vocabulary, batch_size, lookahead
        self.asked, self.batches, self.open_prompts = [], [], set()
        self.logits = functools.cache(
            lambda tokens: (
                sharpness * np.random.default_rng([seed, len(tokens), *tokens]).normal(size=vocabulary)
            )
        )

    def logprobs(self, tokens):
        return log_softmax(self.logits(tokens))

    def has_room(self, tokens):
        return True

    def open(self, tokens):
        self.open_prompts.add(prompt := OpenPrompt(tokens))
        return prompt

    def release(self, prompt):
        self.open_prompts.remove(prompt)

    def expand(self, queries, upcoming):
        if any(getattr(query.wanted, "onward", None) for query in queries):
            answers = [self._alone(query) for query in queries]
            return lambda: answers
        asked = [(q.prompt.tokens, q.prompt.prefixes.tokens(node)) for q in queries for node in q.nodes]
        self.asked += asked
        self.batches.append({query.prompt.tokens for query in queries})
        logits = np.stack([self.logits(prompt + prefix) for prompt, prefix in asked])
        return answering(queries, torch.tensor(logits).float())

    def _alone(self, query):
        """The answer to one query, with whole draws as a server makes them."""
        onward = getattr(query.wanted, "onward", None)
        if not onward:
            return self.expand([query], ())()[0]
        start, rows, tokens = query.prompt.tokens + query.prompt.prefixes.tokens(query.nodes.item()), [], []
        for row, seed in enumerate(query.numbers):
            random, written = np.random.default_rng(seed), ()
            while len(written) < onward.length and not set(written) & set(onward.stop_tokens):
                logits = np.array(self.logits(start + written))
                logits[list(onward.barred)] = -np.inf
                chances = sampler_distribution(logits, query.wanted.sampler)
                written += (int(chances.cumsum().searchsorted(random.random() * chances.sum())),)
            rows, tokens = [*rows, *[row] * len(written)], [*tokens, *written]
        return Children(np.array(rows), np.array(tokens), np.zeros(len(rows)), np.zeros(1))


def answering(queries, logits):
    """The pending answers to queries whose nodes have these rows of logits."""
    answers = Answers(queries)
    answers.add(np.arange(len(logits)), logits.clone(), logits[:, :1])
    return answers.collect


def query(prompt, prefix, wanted, numbers, floor=-np.inf):
    """A query for one node. `numbers` is a count of top children, or the uniforms or given tokens."""
    node, floors = prompt.prefixes.path(prefix)[-1:], np.array([floor])
    if isinstance(numbers, int):
        return Query(prompt, node, wanted, np.array([numbers]), floors)
    return Query(prompt, node, wanted, np.array([len(numbers)]), floors, np.array(numbers))


def search_all(model, prompts, start):
    steps = run_searches(model, enumerate(prompts), lambda _, prompt: start(prompt))
    finished = {index: search for _, done in steps for index, search in done}
    return [finished[index] for index in range(len(prompts))]


def search_one(model, start, prompt=(1,)):
    return search_all(model, [prompt], start)[0]


def every_response(logprobs, max_length, stops=lambda tokens: False, min_length=0):
    """(log-probability, tokens) of all responses, the best first. `logprobs` takes a response prefix."""
    found, prefixes = [], [((), 0.0)]
    while prefixes:
        prefix, score = prefixes.pop()
        for token, logprob in enumerate(logprobs(prefix)):
            tokens, total = (*prefix, token), score + float(logprob)
            if total == -math.inf:
                continue
            if stops(tokens):
                found += [(total, tokens)] * (len(prefix) >= min_length)
            elif len(tokens) == max_length:
                found.append((total, tokens))
            else:
                prefixes.append((tokens, total))
    return sorted(found, key=lambda pair: (-pair[0], pair[1]))


def two(search):
    return [response.tokens for response in (search.leaders.best, search.leaders.runner_up) if response]


def sampler_distribution(logprobs, sampler):
    """By sorting, the way the definition reads."""
    probs = np.exp(log_softmax(np.asarray(logprobs, dtype=float) / sampler.temperature))
    order = np.argsort(-probs)[: sampler.top_k]
    before = np.cumsum(probs[order]) - probs[order]
    order = order[before < sampler.top_p * probs[order].sum()]
    kept = np.zeros_like(probs)
    kept[order] = probs[order]
    return kept / kept.sum()
