"""Draws replies with OpenVINO GenAI, at its default precision. It runs in that library's own environment.

Reads a job as JSON from the standard input, and prints how many tokens the replies have and the seconds that they took.
"""

import json
import sys
import time
from typing import Any

import numpy as np
import openvino
import openvino_genai

BATCH = 1024  # Tokens. Its default of 256 is a little slower.


def main() -> None:
    job = json.load(sys.stdin)
    scheduler = openvino_genai.SchedulerConfig()
    scheduler.cache_size = 4  # Gigabytes.
    scheduler.max_num_batched_tokens = scheduler.max_num_seqs = BATCH
    scheduler.enable_prefix_caching = True
    pipeline = openvino_genai.ContinuousBatchingPipeline(job["folder"], scheduler, "CPU")

    def draw(prompts: list[list[int]], counts: list[int], limit: int) -> Any:
        configs = [
            openvino_genai.GenerationConfig(
                num_return_sequences=count,
                max_new_tokens=limit,
                stop_token_ids=set(job["ends"]),
                rng_seed=seed,
                **job["options"],
            )
            for seed, count in enumerate(counts)
        ]
        return pipeline.generate([openvino.Tensor(np.array([prompt])) for prompt in prompts], configs)

    draw([[1, 2, 3]], [1], 2)
    began = time.perf_counter()
    results = draw(job["prompts"], job["draws"], job["limit"])
    seconds = time.perf_counter() - began
    tokens = sum(len(reply) for result in results for reply in result.m_generation_ids)
    print(json.dumps({"seconds": seconds, "tokens": tokens}))


if __name__ == "__main__":
    main()
