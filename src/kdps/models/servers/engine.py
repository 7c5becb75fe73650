"""A model behind a server, ready for a run. Only its tokenizer is loaded here."""

import os
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from typing import Any

from kdps.errors import KdpsError
from kdps.models.checkpoints.fingerprint import text_fingerprint
from kdps.models.checkpoints.loading import load_configs, load_tokenizer, quiet
from kdps.models.language import SAMPLE, TextEngine
from kdps.models.local.checks import tolerance
from kdps.models.servers.checks import examine
from kdps.models.servers.connection import Connection, RejectionError
from kdps.models.servers.interface import Server
from kdps.models.servers.llama import LlamaServer
from kdps.models.servers.remote import RemoteModel
from kdps.models.servers.vllm import VllmServer
from kdps.settings.measuring import Runtime, Settings

_WHOSE = "Give the Hub name or folder of the served model's own tokenizer, as --model or --tokenizer."


class ServedEngine(TextEngine):
    """`model` chooses among the models that the server lists, and names the tokenizer unless that is given."""

    def __init__(
        self,
        model: Any,
        tokenizer: Any,
        settings: Settings,
        runtime: Runtime,
        today: datetime,
        notify: Callable[[str], None],
    ) -> None:
        if not isinstance(model, str | os.PathLike):
            raise KdpsError("The server has its own model. Pass that model's name, or leave out server.")
        connection = Connection(runtime.server or "")
        with connection.reading():
            card = _card(connection, os.fspath(model))
        tokenizer, configs = _tokenizer(model if tokenizer is None else tokenizer, runtime)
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
        self.name, self.kind = str(card["id"]), server.kind
        self.model = remote = RemoteModel(server, connection, runtime.batch_size or server.requests)
        with connection.reading():
            self._findings = examine(server, remote, self._sample())
        self.tolerance = tolerance(self._findings.token_error, settings.compared_tokens)

    def fingerprint(self, *, weights: bool) -> dict[str, Any]:
        text = text_fingerprint(self._tokenizer, self.stop_tokens, chat=bool(self.settings.chat))
        return {"server": self.kind, **text, "scores": self._findings.scores}


def _card(connection: Connection, name: str) -> dict[str, Any]:
    """The server's entry for the named model, or for its only one."""
    try:
        cards: list[dict[str, Any]] = connection.get("/v1/models")["data"]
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
    base = by_id.get(card.get("parent"), {})  # An adapter's entry lacks the context's length.
    return card | {"max_model_len": card.get("max_model_len") or base.get("max_model_len")}


def _tokenizer(given: Any, runtime: Runtime) -> tuple[Any, list[Any]]:
    """With the configurations that are saved beside it."""
    with quiet():
        if isinstance(given, str | os.PathLike):
            try:
                given = load_tokenizer(os.fspath(given), runtime)
            except KdpsError as error:
                raise KdpsError(f"{error} With --server, only the tokenizer is loaded. {_WHOSE}") from error
        return given, load_configs(given.name_or_path, runtime) if given.name_or_path else []


def _check_tokenizer(server: Server, sample: tuple[int, ...], notify: Callable[[str], None]) -> None:
    try:
        same = max(sample) < server.vocabulary and server.spell(sample).strip() == SAMPLE
    except RejectionError as rejection:
        if same := rejection.status in (404, 405):
            notify("The server hides /detokenize, so kdps can't check that the tokenizer is the model's own.")
    if not same:
        raise KdpsError(f"The server's model reads this tokenizer's tokens as other text. {_WHOSE}")
