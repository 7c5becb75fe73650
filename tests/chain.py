"""A model whose next token depends only on its last, so that dynamic programming gives any pattern's probability."""

import math
import re
from collections import defaultdict

import numpy as np
import torch

from tiny import EOS, plain_logprobs, tiny_model, tiny_tokenizer

LETTERS, LENGTH = "abcdef", 10
TOKENIZER = tiny_tokenizer()
ALLOWED = [*TOKENIZER.convert_tokens_to_ids(list(LETTERS)), EOS]


def chain_model():
    """It writes the letters, and stops after about one in twenty."""
    model = tiny_model()
    with torch.no_grad():
        for layer in model.model.layers:
            layer.self_attn.o_proj.weight.zero_()
            layer.mlp.down_proj.weight.zero_()
        model.model.norm.weight.fill_(1)
        model.model.embed_tokens.weight[:, 0] = 3 * model.model.embed_tokens.weight.std()
        model.lm_head.weight.normal_(std=0.06, generator=torch.Generator().manual_seed(0))
        model.lm_head.weight[:, 0] = 0
        model.lm_head.weight[EOS, 0] = -1.2
    model.generation_config.suppress_tokens = sorted(set(range(model.config.vocab_size)) - set(ALLOWED))
    return model


MODEL = chain_model()


def next_chances(tokens, model=MODEL, temperature=1.0, top_k=None):
    logits = plain_logprobs(model, tokens)[-1, ALLOWED] / temperature
    if top_k:
        logits[logits < logits.topk(top_k).values[-1]] = -math.inf
    return logits.softmax(0).tolist()


def chance_of(pattern, prompt, length=LENGTH, **version):
    """The probability of a match within that many tokens, and that of neither a match nor an end."""
    after = {
        letter: next_chances([token], **version) for letter, token in zip(LETTERS, ALLOWED, strict=False)
    }
    after[""], going, found = next_chances(TOKENIZER.encode(prompt), **version), {"": 1.0}, 0.0
    for _ in range(length):
        longer = defaultdict(float)
        for end, mass in going.items():
            for letter, chance in zip(LETTERS, after[end[-1:]], strict=False):
                if re.search(pattern, end + letter):
                    found += mass * chance
                else:
                    longer[(end + letter)[-2:]] += mass * chance
        going = longer
    return found, sum(going.values())


def assert_unbiased(estimates, truth):
    assert abs(np.mean(estimates) - truth) <= 3.3 * np.std(estimates) / math.sqrt(len(estimates)) + 2e-4
