"""An engine that has a tokenizer and no weights, which is all that a dry run needs."""

from datetime import UTC, datetime

from kdps.errors import Notify
from kdps.models.checkpoints.loading import load_configs, load_tokenizer, names_classifier, quiet
from kdps.models.interface import Model
from kdps.models.language import LanguageEngine
from kdps.models.local.architecture import UNLIMITED, context_length
from kdps.models.prefixes import Tokens
from kdps.models.scoring.interface import Scorer
from kdps.models.tokenization import plain_text
from kdps.models.vocabulary import Vocabulary
from kdps.options.settings import Settings
from kdps.store.manifest import Fingerprint
from kdps.store.records import Prompt


class UnloadedEngine(LanguageEngine):
    """Encodes and decodes as the named model would, and scores nothing."""

    device = "none"
    tolerance = 0.0

    def __init__(self, name: str, settings: Settings, notify: Notify) -> None:
        with quiet():
            tokenizer = load_tokenizer(str(settings.tokenizer or name), settings)
            configs = load_configs(name, settings)
        self.name = name
        self.server = settings.server
        if configs and names_classifier(configs[-1]):
            self.labels = list(configs[-1].id2label.values())
            settings = settings.changed(chat=False)
        context = context_length(configs[-1]) if configs else UNLIMITED
        super().__init__(
            Vocabulary(tokenizer),
            settings,
            size=UNLIMITED,
            context=context,
            configs=configs,
            today=datetime.now(UTC),
            notify=notify,
        )

    @property
    def model(self) -> Model:
        raise TypeError("A dry run has no model.")

    @property
    def scorer(self) -> Scorer:
        raise TypeError("A dry run has no model.")

    def encode(self, prompt: Prompt, length: int) -> Tokens:
        return (
            tuple(self._tokenizer.encode(plain_text(prompt)))
            if self.labels
            else super().encode(prompt, length)
        )

    def fingerprint(self, *, weights: bool) -> Fingerprint:
        return {}

    def token_texts(self, tokens: Tokens) -> list[str]:
        """Each token's text, or its name in the vocabulary where it holds only part of a character."""
        texts = ((self.tokenization.decode([token]), token) for token in tokens)
        return [
            self._tokenizer.convert_ids_to_tokens(token) if "\ufffd" in text else text
            for text, token in texts
        ]
