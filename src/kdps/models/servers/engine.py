"""A model behind a server, ready for a run. Only its tokenizer is loaded here."""

import os
from dataclasses import replace
from datetime import datetime

from transformers import PreTrainedConfig, PreTrainedTokenizerBase

from kdps.errors import KdpsError, Notify
from kdps.models.checkpoints.fingerprint import text_fingerprint
from kdps.models.checkpoints.loading import load_configs, load_tokenizer, quiet
from kdps.models.language import SAMPLE, LanguageEngine
from kdps.models.servers.checks import examine
from kdps.models.servers.connection import Connection, RejectionError
from kdps.models.servers.interface import ModelCard, Server
from kdps.models.servers.llama import LlamaServer
from kdps.models.servers.remote import RemoteModel
from kdps.models.servers.vllm import VllmServer
from kdps.models.sources import TokenizerSource
from kdps.settings.measuring import Settings
from kdps.settings.runtime import Runtime
from kdps.store.manifest import Fingerprint
from kdps.theory.certificate import tolerance

_WHOSE = "Give the Hub name or folder of the served model's own tokenizer, as --model or --tokenizer."


class ServedEngine(LanguageEngine):
    """The engine of a model behind a server.

    `model` chooses among those that the server lists, and names the tokenizer unless that is given.
    """

    def __init__(
        self,
        model: str,
        given_tokenizer: TokenizerSource,
        settings: Settings,
        runtime: Runtime,
        today: datetime,
        notify: Notify,
    ) -> None:
        connection = Connection(runtime.server or "")
        with connection.reading():
            card = _card(connection, model)
        tokenizer, configs = _tokenizer(model if given_tokenizer is None else given_tokenizer, runtime)
        sample = tuple(tokenizer.encode(SAMPLE, add_special_tokens=False))
        server: Server
        with connection.reading():
            if card["owned_by"] == "llamacpp":
                server = LlamaServer(connection, card, letter=sample[-1])
            else:
                sizes = [getattr(config, "vocab_size", 0) for config in configs]  # Often padded.
                server = VllmServer(connection, card, max([len(tokenizer), *sizes]))
            _check_tokenizer(server, sample, notify)
        super().__init__(
            tokenizer,
            replace(settings, dtype="auto"),
            vocabulary=server.vocabulary,
            context=server.context,
            configs=configs,
            today=today,
            notify=notify,
        )
        self.name, self.device = card["id"], "server"
        self.server: str | None = server.kind
        self.model = remote = RemoteModel(server, connection, runtime.batch_size or server.requests)
        with connection.reading():
            self._findings = examine(server, remote, self._sample())
        self.tolerance = tolerance(self._findings.token_error, settings.compared_tokens)

    def fingerprint(self, *, weights: bool) -> Fingerprint:
        text = text_fingerprint(self._tokenizer, self.stop_tokens, chat=bool(self.settings.chat))
        return {"server": self.server, **text, "scores": self._findings.scores}


def _card(connection: Connection, name: str) -> ModelCard:
    """The server's entry for the named model, or for its only one."""
    try:
        cards: list[ModelCard] = connection.get("/v1/models")["data"]
    except RejectionError:
        cards = []
    if not cards or cards[0].get("owned_by") not in ("vllm", "llamacpp"):
        raise KdpsError(
            f"{connection.url} is neither a vLLM server nor llama-server, and no other can serve a search. "
            "Give the address of one of those, such as http://localhost:8000."
        )
    by_id = {card["id"]: card for card in cards}
    matches = [card for card in cards if card.get("root") == name]
    if name not in by_id and not matches and len(cards) > 1:
        raise KdpsError(f"{connection.url} serves {', '.join(by_id)}. Give one of them as --model.")
    card = by_id.get(name) or (matches or cards)[0]
    if base := by_id.get(card.get("parent") or ""):  # An adapter's entry lacks the context's length.
        card["max_model_len"] = card.get("max_model_len") or base["max_model_len"]
    return card


def _tokenizer(
    given: TokenizerSource, runtime: Runtime
) -> tuple[PreTrainedTokenizerBase, list[PreTrainedConfig]]:
    """The tokenizer, and the configurations that are saved beside it."""
    with quiet():
        tokenizer: PreTrainedTokenizerBase = given
        if isinstance(given, str | os.PathLike):
            try:
                tokenizer = load_tokenizer(os.fspath(given), runtime)
            except KdpsError as error:
                raise KdpsError(f"{error} With --server, only the tokenizer is loaded. {_WHOSE}") from error
        return tokenizer, load_configs(tokenizer.name_or_path, runtime) if tokenizer.name_or_path else []


def _check_tokenizer(server: Server, sample: tuple[int, ...], notify: Notify) -> None:
    try:
        same = max(sample) < server.vocabulary and server.spell(sample).strip() == SAMPLE
    except RejectionError as rejection:
        if same := rejection.status in (404, 405):
            notify("The server hides /detokenize, so kdps can't check that the tokenizer is the model's own.")
    if not same:
        raise KdpsError(f"The server's model reads this tokenizer's tokens as other text. {_WHOSE}")
