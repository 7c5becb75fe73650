"""A causal language model, ready for a run."""

from dataclasses import replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from weakref import WeakKeyDictionary

import torch

from kdps.errors import Notify
from kdps.models.checkpoints.fingerprint import Identity
from kdps.models.checkpoints.loaded import LoadedModel
from kdps.models.checkpoints.loading import quiet
from kdps.models.cpu.compiling import lacks_openmp
from kdps.models.engine import Engine
from kdps.models.interface import NO_PENALTIES
from kdps.models.language import LanguageEngine, sample_text
from kdps.models.local.architecture import context_length
from kdps.models.local.checks import Findings, ceiling_for, examine, examine_rounded
from kdps.models.local.model import LocalModel
from kdps.models.local.sizing import choose_sizes
from kdps.models.local.tables import LocalTables
from kdps.models.narrow import is_narrow, stored_weight
from kdps.models.prefixes import Tokens
from kdps.models.products import is_faster_in_bfloat16
from kdps.models.scoring.interface import Scorer
from kdps.models.scoring.scorer import TableScorer
from kdps.models.tree.network import Network
from kdps.models.vocabulary import Vocabulary
from kdps.options.groups import Dtype
from kdps.options.settings import Settings
from kdps.store.manifest import Fingerprint, digest_of
from kdps.store.records import Prompt
from kdps.theory.certificate import tolerance

_last_checks: WeakKeyDictionary[torch.nn.Module, tuple[object, Findings]] = WeakKeyDictionary()


class CausalModel:
    """A causal language model in this process, with the results of its checks at load."""

    def __init__(self, loaded: LoadedModel) -> None:
        self.name = loaded.name
        self.loaded = loaded
        self.vocabulary = Vocabulary(loaded.tokenizer)
        self._build: object = None
        self._read()

    @property
    def size(self) -> int:
        """How many tokens it knows."""
        return len(stored_weight(self.loaded.model.get_input_embeddings()))

    @property
    def sample(self) -> Tokens:
        return sample_text(self.loaded.tokenizer, self.size, context_length(self.network.config))

    def engine(self, settings: Settings, today: datetime, notify: Notify) -> Engine:
        with quiet():
            if self.loaded.borrowed:
                self._read()
            return CausalEngine(self, settings.changed(dtype=self._dtype_for(settings)), today, notify)

    @cached_property
    def mixed(self) -> tuple[Network, Findings]:
        """The model in mixed precision."""
        network = Network(self.loaded.model, rounds=True)
        return network, examine_rounded(network, self.network, self.findings, self.sample)

    def _dtype_for(self, settings: Settings) -> Dtype:
        if settings.dtype == "auto" and settings.bears_rounding and is_narrow(self.loaded.model):
            is_worth_it = is_faster_in_bfloat16(self.network.device)
            return (
                "mixed"
                if is_worth_it and self.mixed[1].token_error <= ceiling_for(torch.bfloat16)
                else "float32"
            )
        return "mixed" if settings.dtype == "mixed" else self.loaded.dtype

    def _read(self) -> None:
        """Wrap the current weights, and check the model again if its `build` has changed."""
        model = self.loaded.model
        self.network = Network(model)
        self.identity = Identity(model, self.vocabulary)
        build = self.loaded.build
        if build != self._build:
            self.findings = self._examined()
            self._build = build

    def _examined(self) -> Findings:
        """A user may pass one loaded model to many calls. It is checked once, unless more than its weights changes."""
        model = self.loaded.model
        patches = [
            (id(vars(each).get("forward")), *each._forward_pre_hooks, *each._forward_hooks)
            for each in model.modules()
        ]
        state = self.loaded.build, patches, model.config.to_dict(), self.sample
        if model not in _last_checks or _last_checks[model][0] != state:
            _last_checks[model] = state, examine(self.network, self.sample)
        return _last_checks[model][1]


class CausalEngine(LanguageEngine):
    """The engine of a causal language model in this process."""

    server: str | None = None

    def __init__(self, checked: CausalModel, settings: Settings, today: datetime, notify: Notify) -> None:
        model = checked.loaded.model
        network, self._findings = (
            checked.mixed if settings.dtype == "mixed" else (checked.network, checked.findings)
        )
        self._network = network
        self.name = checked.name
        self.device = str(model.device)
        super().__init__(
            checked.vocabulary,
            settings,
            size=checked.size,
            context=context_length(network.config),
            configs=[getattr(model, "generation_config", None), network.config],
            today=today,
            notify=notify,
            gguf=checked.loaded.gguf_sampling,
        )
        self._penalties = self.sampler.penalties
        self.sampler = replace(self.sampler, penalties=NO_PENALTIES)
        self._identity = checked.identity
        self.tolerance = tolerance(self._findings.token_error, self.settings.compared_tokens)
        self.isolated = self._findings.isolated
        sizes = choose_sizes(network, settings, self._findings.slot_bytes, self._findings.state_bytes)
        self.model = LocalModel(
            network,
            reach=self._findings.reach,
            slots=sizes.slots,
            batch_size=sizes.batch_size,
            forking=self._findings.forking,
            states=sizes.states,
            isolated=self.isolated,
            penalties=self._penalties,
        )
        if network.device.type == "cpu" and lacks_openmp():
            notify(
                "Numba finds no OpenMP, so this may take three times as long. On Debian, install libgomp1."
            )
        self._checked = checked
        self._kept = settings.kept
        self._told_of_fallback = False
        self.weight_bytes = checked.loaded.weight_bytes
        self.dequantised = checked.loaded.dequantised

    @cached_property
    def scorer(self) -> Scorer:
        found = self._findings
        # Up to this length, the model has plain attention.
        reach = 0 if found.forking or found.isolated else found.reach
        with quiet():
            tables = LocalTables(
                self._network,
                self._checked.sample,
                self._penalties,
                self.tokenization.opening(),
                reach,
            )
        return TableScorer(tables, self._checked.vocabulary, Path(self._kept))

    def encode(self, prompt: Prompt, length: int) -> Tokens:
        tokens = super().encode(prompt, length)
        longest = len(tokens) + length - 1
        if longest > self.model.reach and not self._told_of_fallback:
            self._told_of_fallback = True
            reach = self.model.reach
            reason = self._findings.reason
            if reach < self._findings.reach:
                reason = "the pool holds no more; raise --memory"
            where = f" past {reach:,} tokens" if reach else ""
            self._notify(f"Using plain forward passes{where}, which are right but slower: {reason}.")
        return tokens

    def fingerprint(self, *, weights: bool) -> Fingerprint:
        own = self._identity.fingerprint(self.stop_tokens, chat=bool(self.settings.chat), weights=weights)
        return {**own, "generation_config": digest_of(self._shipped)}
