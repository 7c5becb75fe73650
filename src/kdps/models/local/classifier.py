"""A sequence classifier as a model whose responses are its labels, each one token long."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

import torch
from torch import Tensor
from transformers import PreTrainedModel
from transformers.models.auto.modeling_auto import (
    MODEL_FOR_CAUSAL_LM_MAPPING_NAMES,
    MODEL_FOR_MASKED_LM_MAPPING_NAMES,
)

from kdps.errors import KdpsError, PromptError
from kdps.models.checkpoints.fingerprint import fingerprint
from kdps.models.checkpoints.loaded import LoadedModel
from kdps.models.local.checks import context_length, depends_on_batch, rounding_error
from kdps.models.local.model import LocalModel
from kdps.models.local.sizing import choose_sizes
from kdps.models.prefixes import Tokens
from kdps.models.tokenization import Tokenization, plain_text
from kdps.models.tree.network import evaluating
from kdps.settings.measuring import Settings
from kdps.settings.runtime import Runtime
from kdps.store.manifest import Fingerprint
from kdps.store.records import Prompt
from kdps.theory.certificate import tolerance


class ClassifierNetwork:
    def __init__(self, model: PreTrainedModel) -> None:
        self.model, self.config = model, model.config
        self.device: torch.device = model.device
        self.dtype: torch.dtype = model.dtype
        kind = model.config.model_type
        decoder = kind in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES and kind not in MODEL_FOR_MASKED_LM_MAPPING_NAMES
        self._summary = -1 if decoder else 0  # The position that stands for the whole text.

    def plain(self, tokens: Tensor, last: int = 1) -> tuple[Tensor, Tensor]:
        """Logits and hidden states [sequences, 1, size]. Without a padding token, a model takes one at a time."""
        parts = tokens.split(1 if getattr(self.config, "pad_token_id", None) is None else len(tokens))
        with torch.inference_mode(), ExitStack() as undo:
            evaluating(self.model.modules(), undo)
            outputs = [
                self.model(input_ids=part, attention_mask=torch.ones_like(part), output_hidden_states=True)
                for part in parts
            ]
        hidden = torch.cat([output.hidden_states[-1][:, self._summary] for output in outputs])
        return torch.cat([output.logits for output in outputs]).float()[:, None], hidden[:, None]


class ClassifierEngine:
    """The engine of a sequence classifier in this process."""

    server: str | None = None
    stop_tokens: frozenset[int] = frozenset()

    def __init__(self, loaded: LoadedModel, settings: Settings, runtime: Runtime) -> None:
        model, tokenizer = loaded.model, loaded.tokenizer
        self.name, self.device = loaded.name, str(model.device)
        if model.config.num_labels < 2 or model.config.problem_type not in (
            None,
            "single_label_classification",
        ):
            raise KdpsError(
                "This model doesn't choose one label among several. Give a single-label classifier."
            )
        for_text = (each for each in settings.given() if each.needs == "text")
        if unusable := [each.flag for each in for_text if getattr(settings, each.name)]:
            raise KdpsError(f"A classifier answers with a label, so leave out {', '.join(unusable)}.")
        self._tokenizer, self._network = tokenizer, ClassifierNetwork(model)
        self._context = min(context_length(model.config), tokenizer.model_max_length)
        self._labels = [str(model.config.id2label[at]) for at in range(model.config.num_labels)]
        self.labels: list[str] | None = self._labels
        self.settings = replace(settings, chat=False, max_new_tokens=1)
        samples = ["It was fine.", "The ferry closed a year later.", "Nobody knows why, and few people ask."]
        self.tolerance = tolerance(
            max(rounding_error(self._network, self.encode(Prompt(s), 1)) for s in samples), 4
        )
        batch_size = choose_sizes(self._network, 0, runtime)[1]
        self.isolated = depends_on_batch(self._network, self.encode(Prompt(samples[-1]), 1))
        self.model = LocalModel(
            self._network, reach=0, slots=0, batch_size=batch_size, isolated=self.isolated
        )

    @property
    def tokenization(self) -> Tokenization:
        raise KdpsError("A classifier answers with a label, not with text. Use a language model.")

    def encode(self, prompt: Prompt, length: int) -> Tokens:
        tokens = tuple(self._tokenizer.encode(plain_text(prompt), verbose=False))
        if len(tokens) > self._context:
            raise PromptError(
                f"The prompt's {len(tokens):,} tokens don't fit the model's {self._context:,}. Shorten it."
            )
        return tokens

    def decode(self, tokens: Sequence[int]) -> str:
        return "".join(self._labels[token] for token in tokens)

    def fingerprint(self, *, weights: bool) -> Fingerprint:
        return fingerprint(self._network.model, self._tokenizer, (), chat=False, weights=weights)
