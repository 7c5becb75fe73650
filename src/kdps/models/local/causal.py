"""A causal language model, ready for a run."""

from datetime import datetime

from kdps.errors import Notify
from kdps.models.checkpoints.fingerprint import fingerprint
from kdps.models.checkpoints.loaded import LoadedModel
from kdps.models.language import LanguageEngine
from kdps.models.local.checks import context_length, examine
from kdps.models.local.model import LocalModel
from kdps.models.local.sizing import choose_sizes
from kdps.models.prefixes import Tokens
from kdps.models.tree.network import Network
from kdps.settings.measuring import Settings
from kdps.settings.runtime import Runtime
from kdps.store.manifest import Fingerprint
from kdps.store.records import Prompt
from kdps.theory.certificate import tolerance


class CausalEngine(LanguageEngine):
    """The engine of a causal language model in this process."""

    server: str | None = None

    def __init__(
        self, loaded: LoadedModel, settings: Settings, runtime: Runtime, today: datetime, notify: Notify
    ) -> None:
        model = loaded.model
        self.name, self.device = loaded.name, str(model.device)
        self._network = network = Network(model)
        super().__init__(
            loaded.tokenizer,
            settings,
            vocabulary=model.get_input_embeddings().weight.shape[0],
            context=context_length(network.config),
            configs=[getattr(model, "generation_config", None), model.config.get_text_config(decoder=True)],
            today=today,
            notify=notify,
        )
        self._findings = examine(network, self._sample())
        self.tolerance = tolerance(self._findings.token_error, settings.compared_tokens)
        slots, batch_size = choose_sizes(network, self._findings.slot_bytes, runtime)
        self.isolated = self._findings.isolated
        self.model = LocalModel(
            network, reach=self._findings.reach, slots=slots, batch_size=batch_size, isolated=self.isolated
        )
        self._told_of_fallback = False

    def encode(self, prompt: Prompt, length: int) -> Tokens:
        tokens = super().encode(prompt, length)
        longest = len(tokens) + length - 1
        if longest > self.model.reach and not self._told_of_fallback:
            self._told_of_fallback = True
            reach, reason = self.model.reach, self._findings.reason
            if reach < self._findings.reach:
                reason = "the pool holds no more; raise --memory"
            where = f" past {reach:,} tokens" if self._findings.reach else ""
            self._notify(f"Using plain forward passes{where}, which are right but slower: {reason}.")
        return tokens

    def fingerprint(self, *, weights: bool) -> Fingerprint:
        return fingerprint(
            self._network.model,
            self._tokenizer,
            self.stop_tokens,
            chat=bool(self.settings.chat),
            weights=weights,
        )
