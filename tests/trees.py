"""A check that suits every kind of tree."""

import numpy as np
import torch

from kdps.models.tree.passes import Asked
from tiny import plain_logprobs


def assert_plain_logits(tree, model, prompts, queries, batch_size):
    """Ask for one batch of nodes. A query is a prompt's place in `prompts`, and prefixes of its responses."""
    asked, inputs = [], []
    for at, prefixes in queries:
        nodes = np.array([prompts[at].prefixes.path(prefix)[-1] for prefix in prefixes])
        asked.append(Asked(prompts[at], nodes, len(inputs) + np.arange(len(nodes))))
        inputs += [prompts[at].tokens + prefix for prefix in prefixes]
    with torch.inference_mode():
        passes = tree.passes(asked, (), batch_size)
        found = [pair for done in passes for pair in zip(done.places, done.logits.double(), strict=True)]
    assert sorted(place for place, _ in found) == list(range(len(inputs)))
    for place, logits in found:
        expected = plain_logprobs(model, inputs[place])[-1]
        torch.testing.assert_close(logits.log_softmax(0), expected, atol=2e-4, rtol=0)
