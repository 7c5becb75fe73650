"""A model of words whose next word depends only on the last, so that any phrase's chance is known exactly."""

import itertools

import numpy as np
import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast

from tiny import tiny_model

WORDS = ["".join(letters) + "x" for letters in itertools.product("bdfgklmnpr", "aeiou")]
# The first ten words also have a token in capitals. The last token ends a reply.
PIECES = [*WORDS, *(word.upper() for word in WORDS[:10]), "</s>"]
END, SIZE = len(PIECES) - 1, 64


def word_tokenizer():
    names = [*(f"▁{piece}" for piece in PIECES[:END]), "</s>", "▁a"]
    core = Tokenizer(models.WordLevel({name: at for at, name in enumerate(names)}, "▁a"))
    core.pre_tokenizer, core.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    return PreTrainedTokenizerFast(tokenizer_object=core, eos_token="</s>")


TOKENIZER = word_tokenizer()


def random_chances(seed, spread=2.5):
    """[last token, next token]. About one step in thirty ends the reply."""
    chances = np.exp(np.random.default_rng(seed).normal(0, spread, (len(PIECES), len(PIECES))))
    chances[:, END] = chances[:, :END].sum(axis=1) / 30
    return chances / chances.sum(axis=1, keepdims=True)


def model_of(chances):
    shape = {"hidden_size": SIZE, "num_hidden_layers": 1, "intermediate_size": 4, "rms_norm_eps": 1e-12}
    model = tiny_model(vocab_size=SIZE, bos_token_id=None, eos_token_id=END, **shape)
    logits = torch.full((SIZE, SIZE), -1e4)
    logits[:, END] = 0
    logits[: len(PIECES), : len(PIECES)] = torch.tensor(np.log(chances))
    with torch.no_grad():
        model.model.layers[0].self_attn.o_proj.weight.zero_()
        model.model.layers[0].mlp.down_proj.weight.zero_()
        model.model.embed_tokens.weight.copy_(torch.eye(SIZE))
        model.lm_head.weight.copy_(logits.T / SIZE**0.5)
    return model


def exact_chance(chances, prompt, phrases, length):
    """That one of the phrases comes within that many words, by dynamic programming."""
    phrases = [tuple(phrase.split()) for phrase in phrases]
    starts = {phrase[:end] for phrase in phrases for end in range(len(phrase))}
    masses = {
        start: np.zeros(len(PIECES)) for start in starts
    }  # By the start of a phrase, and the last token.
    masses[()][PIECES.index(prompt.split()[-1])], found = 1.0, 0.0
    for _ in range(length):
        later = {start: np.zeros(len(PIECES)) for start in starts}
        for start, mass in masses.items():
            for token, chance in enumerate((mass @ chances)[:END]):
                words = (*start, PIECES[token].lower())
                ends = [words[at:] for at in range(len(words) + 1)]
                if any(end in phrases for end in ends):
                    found += chance
                else:
                    later[next(end for end in ends if end in starts)][token] += chance
        masses = later
    return found


def rare_phrases(chances, prompt, count, length, seed=0):
    """Phrases of 3 to 5 words with their chances, which are from 1e-10 to 1e-5."""
    random, found = np.random.default_rng(seed), {}
    while len(found) < count:
        phrase = " ".join(random.choice(WORDS, random.integers(3, 6)))
        chance = exact_chance(chances, prompt, [phrase], length)
        if 1e-10 <= chance <= 1e-5:
            found[phrase] = chance
    return found
