"""A sequence classifier as a model whose responses are its labels, each one token long."""

from collections.abc import Sequence
from contextlib import ExitStack
from datetime import datetime

import torch
from torch import Tensor
from transformers import PreTrainedModel
from transformers.models.auto.modeling_auto import (
    MODEL_FOR_CAUSAL_LM_MAPPING_NAMES,
    MODEL_FOR_MASKED_LM_MAPPING_NAMES,
)

from kdps.errors import KdpsError, Notify, PromptError
from kdps.grading.interface import Rule
from kdps.models.checkpoints.fingerprint import Identity
from kdps.models.checkpoints.loaded import LoadedModel
from kdps.models.checkpoints.loading import quiet
from kdps.models.deployment import deployment
from kdps.models.devices import chosen_kernels
from kdps.models.engine import Engine
from kdps.models.local.architecture import context_length
from kdps.models.local.checks import depends_on_batch, rounding_error
from kdps.models.local.model import LocalModel
from kdps.models.local.sizing import choose_sizes
from kdps.models.prefixes import Tokens
from kdps.models.scoring.interface import Scorer
from kdps.models.tokenization import Tokenization, plain_text
from kdps.models.tree.network import evaluating
from kdps.models.vocabulary import Vocabulary
from kdps.options.settings import Settings
from kdps.store.manifest import Fingerprint
from kdps.store.records import Prompt
from kdps.theory.certificate import tolerance

_NO_TEXT = "A classifier answers with a label, not with text. Use a language model."
SAMPLES = ("It was fine.", "The ferry closed a year later.", "Nobody knows why, and few people ask.")


class ClassifierNetwork:
    rounds = False

    def __init__(self, model: PreTrainedModel) -> None:
        self.model = model
        self.config = model.config
        self.device: torch.device = model.device
        self.dtype: torch.dtype = model.dtype
        kind = model.config.model_type
        decoder = kind in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES and kind not in MODEL_FOR_MASKED_LM_MAPPING_NAMES
        self._summary = -1 if decoder else 0  # The position that stands for the whole text.

    def plain(self, tokens: Tensor, last: int = 1) -> tuple[Tensor, Tensor]:
        """Logits and hidden states [sequences, 1, size]. With no padding token, each runs alone."""
        has_padding = getattr(self.config, "pad_token_id", None) is not None
        parts = tokens.split(len(tokens) if has_padding else 1)
        with torch.inference_mode(), chosen_kernels(self.device), ExitStack() as undo:
            evaluating(self.model.modules(), undo)
            outputs = [
                self.model(input_ids=part, attention_mask=torch.ones_like(part), output_hidden_states=True)
                for part in parts
            ]
        hidden = torch.cat([output.hidden_states[-1][:, self._summary] for output in outputs])
        return torch.cat([output.logits for output in outputs]).float()[:, None], hidden[:, None]


class Classifier:
    """A sequence classifier in this process, with the results of its checks at load."""

    def __init__(self, loaded: LoadedModel) -> None:
        config = loaded.model.config
        if config.num_labels < 2 or config.problem_type not in (None, "single_label_classification"):
            raise KdpsError(
                "This model doesn't choose one label among several. Give a single-label classifier."
            )
        self.name = loaded.name
        self.loaded = loaded
        self._vocabulary = Vocabulary(loaded.tokenizer)
        self._build: object = None
        self._read()

    def engine(self, settings: Settings, today: datetime, notify: Notify) -> Engine:
        if self.loaded.borrowed:
            with quiet():
                self._read()
        return ClassifierEngine(self, settings.changed(dtype=self.loaded.dtype))

    def _read(self) -> None:
        """Wrap the current weights, and check the model again if its `build` has changed."""
        model = self.loaded.model
        tokenizer = self.loaded.tokenizer
        self.network = ClassifierNetwork(model)
        self.identity = Identity(model, self._vocabulary)
        build = self.loaded.build
        if build != self._build:
            samples = [tuple(tokenizer.encode(text, verbose=False)) for text in SAMPLES]
            self.token_error = max(rounding_error(self.network, sample) for sample in samples)
            self.isolated = depends_on_batch(self.network, samples[-1])
            self._build = build


class ClassifierEngine:
    """The engine of a sequence classifier in this process."""

    server: str | None = None
    weight_bytes: int | None = None
    stop_tokens: frozenset[int] = frozenset()

    def __init__(self, checked: Classifier, settings: Settings) -> None:
        model = checked.loaded.model
        tokenizer = checked.loaded.tokenizer
        self.name = checked.name
        self.device = str(model.device)
        for_text = (each for each in settings.given() if each.use.needs == "text")
        unusable = [each.flag for each in for_text if getattr(settings, each.name)]
        if unusable:
            raise KdpsError(f"A classifier answers with a label, so leave out {', '.join(unusable)}.")
        self._tokenizer = tokenizer
        self._identity = checked.identity
        self.context = min(context_length(model.config), tokenizer.model_max_length)
        self._labels = [str(model.config.id2label[at]) for at in range(model.config.num_labels)]
        self.labels: list[str] | None = self._labels
        self.size = len(self._labels)
        settings, self.sampler, _ = deployment(settings, {}, {})
        self.settings = settings.changed(chat=False, max_new_tokens=1, whole_replies=False)
        self.dequantised = checked.loaded.dequantised
        self.tolerance = tolerance(checked.token_error, 4)
        self.isolated = checked.isolated
        batch_size = choose_sizes(checked.network, settings).batch_size
        self.model = LocalModel(
            checked.network, reach=0, slots=0, batch_size=batch_size, isolated=self.isolated
        )

    @property
    def tokenization(self) -> Tokenization:
        raise KdpsError(_NO_TEXT)

    @property
    def scorer(self) -> Scorer:
        raise KdpsError(_NO_TEXT)

    def encode(self, prompt: Prompt, length: int) -> Tokens:
        tokens = tuple(self._tokenizer.encode(plain_text(prompt), verbose=False))
        if len(tokens) > self.context:
            raise PromptError(
                f"The prompt's {len(tokens):,} tokens don't fit the model's {self.context:,}. Shorten it."
            )
        return tokens

    def decode(self, tokens: Sequence[int]) -> str:
        return "".join(self._labels[token] for token in tokens)

    def reading_calls(self, rule: Rule, prompt: Prompt) -> Rule:
        return rule

    def fingerprint(self, *, weights: bool) -> Fingerprint:
        return self._identity.fingerprint((), chat=False, weights=weights)
