"""Finds prompts that a server has cut to fit its context, as Ollama does without saying so."""

import json
from contextlib import suppress

from kdps.errors import PromptError
from kdps.models.endpoint.account import Account
from kdps.models.endpoint.client import Completion
from kdps.models.endpoint.requests import OLLAMA, Body
from kdps.models.servers.connection import RejectionError
from kdps.store.manifest import digest_of

SMALLEST_CONTEXT = 256  # Tokens. A prompt of fewer bytes always fits.
MOST_BYTES_A_TOKEN = 6  # In usual text.
_PADDING = " and then a few more words"


def check_whole(account: Account, body: Body, found: Completion, limit: str) -> None:
    """Fail a prompt whose count of tokens stays the same when it gets longer. `limit` names the token limit."""
    endpoint, counted = account.endpoint, found.prompt_tokens
    prompt = {name: body[name] for name in ("messages", "tools") if name in body}
    size = len(json.dumps(prompt, ensure_ascii=False).encode())
    if found.is_from_ollama or endpoint.owner == OLLAMA:
        may_be_cut = counted > 0 and size > SMALLEST_CONTEXT
    else:
        may_be_cut = SMALLEST_CONTEXT <= counted < size / MOST_BYTES_A_TOKEN
    if not may_be_cut:
        return
    name = f"cuts {digest_of(prompt)}"
    if name not in endpoint.found:
        longer = {**body, "messages": _lengthened(body["messages"]), limit: 1}
        with suppress(RejectionError):
            endpoint.found[name] = account.complete(longer).prompt_tokens == counted
    if endpoint.found.get(name):
        raise PromptError(
            f"The server cut this prompt to {counted:,} tokens, so the model never saw all of it. Give the server a "
            "longer context: for Ollama, start it with OLLAMA_CONTEXT_LENGTH, or set num_ctx in the Modelfile."
        )


def _lengthened(messages: list[Body]) -> list[Body]:
    """Ollama drops the earliest turns first, though never a system message."""
    first = next((turn for turn in messages if turn["role"] not in ("system", "developer")), messages[-1])
    return [{**turn, "content": turn["content"] + _PADDING} if turn is first else turn for turn in messages]
