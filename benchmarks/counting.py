"""CTranslate2 drawing a few replies for each of many prompts, which is how a set's accuracy is counted."""

import tempfile
import time
from collections.abc import Sequence
from itertools import cycle, islice
from statistics import fmean
from typing import NamedTuple

from transformers import AutoTokenizer

from benchmarks.peers import ctranslate2_generator
from kdps.models.checkpoints.loading import quiet
from kdps.models.prefixes import Tokens, shared_length

BATCHES = (64, 128, 256, 512)  # Replies.
MOST_TOKENS = 2**17  # That a batch's replies may have. With twice as many, their cache can pass 20 GB.


class Counting(NamedTuple):
    """The seconds for each token of a reply at each batch size that was tried, and a reply's mean length."""

    seconds_per_token: dict[int, float]
    length: float


def time_counting(name: str, device: str, prompts: Sequence[Tokens], draws: int, limit: int) -> Counting:
    """Time one batch of each size, until a larger one gains under 3%.

    What all prompts begin with is computed once, and the rest of a prompt once for all its `draws`. A batch has
    prompts of about the mean length, which spares it padding as sorting by length would.
    """
    with quiet(), tempfile.TemporaryDirectory() as folder:
        generator, tokenizer = (
            ctranslate2_generator(name, device, folder),
            AutoTokenizer.from_pretrained(name),
        )
        shared = shared_length(prompts)
        start = tokenizer.convert_ids_to_tokens(list(prompts[0][:shared]))
        mean = fmean(map(len, prompts))
        usual = sorted(prompts, key=lambda prompt: abs(len(prompt) - mean))
        own_parts = [tokenizer.convert_ids_to_tokens(list(prompt[shared:])) for prompt in usual]

        def lengths(count: int, most: int) -> list[int]:
            results = generator.generate_batch(
                list(islice(cycle(own_parts), count)),
                static_prompt=start or None,
                num_hypotheses=draws,
                max_length=most,
                sampling_topk=0,
                include_prompt_in_result=False,
                return_end_token=True,
            )
            return [len(reply) for result in results for reply in result.sequences_ids]

        lengths(1, 2)
        tried: dict[int, float] = {}
        drawn: list[int] = []
        for batch in (size for size in BATCHES if size * limit <= MOST_TOKENS):
            best, began = min(tried.values(), default=float("inf")), time.perf_counter()
            found = lengths(max(batch // draws, 1), limit)
            tried[batch] = (time.perf_counter() - began) / sum(found)
            drawn += found
            if tried[batch] > 0.97 * best:
                break
    return Counting(tried, sum(drawn) / len(drawn))
