"""Beam search and greedy decoding with transformers."""

from collections.abc import Sequence

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from benchmarks.timing import Pair


class Generate:
    def __init__(self, name: str, device: str, dtype: torch.dtype) -> None:
        self.model = AutoModelForCausalLM.from_pretrained(name, dtype=dtype).to(device)
        self._tokenizer = AutoTokenizer.from_pretrained(name, padding_side="left")
        self._tokenizer.pad_token = self._tokenizer.eos_token

    def beam(self, prompt: list[int], width: int, length: int) -> Pair:
        """The two best responses of a beam that ranks by log-probability alone."""
        output = self.model.generate(
            **self._batch([prompt]),
            do_sample=False,
            num_beams=width,
            num_return_sequences=2,
            length_penalty=0.0,
            max_new_tokens=length,
            output_scores=True,
            return_dict_in_generate=True,
        )
        best, runner_up = output.sequences_scores.tolist()
        return best, runner_up

    def greedy(self, prompts: Sequence[list[int]], length: int) -> list[list[int]]:
        output = self.model.generate(**self._batch(prompts), do_sample=False, max_new_tokens=length)
        return list(output[:, max(map(len, prompts)) :].tolist())

    def _batch(self, prompts: Sequence[list[int]]) -> dict[str, torch.Tensor]:
        return dict(
            self._tokenizer.pad({"input_ids": list(prompts)}, return_tensors="pt").to(self.model.device)
        )
