"""Finds prompts that a server has cut to fit its context, as Ollama does without saying so."""

import json
from contextlib import suppress

from kdps.errors import PromptError
from kdps.models.endpoint.account import Account
from kdps.models.endpoint.client import Completion, Endpoint
from kdps.models.endpoint.requests import OLLAMA, Body
from kdps.models.servers.connection import RejectionError
from kdps.store.manifest import digest_of

SMALLEST_CONTEXT = 256  # Tokens. A prompt of fewer bytes always fits.
# In usual text.
FEWEST_BYTES_A_TOKEN = 2
MOST_BYTES_A_TOKEN = 6
_LONGEST = "longest whole prompt"
_PADDING = " and then a few more words"


def check_whole(account: Account, body: Body, found: Completion, limit: str) -> None:
    """Fail a prompt whose count of tokens stays the same when it gets longer. `limit` names the token limit."""
    findings = account.endpoint.found
    counted = found.prompt_tokens
    prompt: Body = {name: body[name] for name in ("messages", "tools") if name in body}
    name = f"cuts {digest_of(prompt)}"
    if name not in findings and _may_be_cut(account.endpoint, prompt, found):
        longer = {**body, "messages": _lengthened(body["messages"]), limit: 1}
        with suppress(RejectionError):
            findings[name] = account.complete(longer).prompt_tokens == counted
            if not findings[name]:
                findings[_LONGEST] = max(findings.get(_LONGEST, 0), counted)
    if findings.get(name):
        raise PromptError(
            f"The server cut this prompt to {counted:,} tokens, so the model never saw all of it. Give the server a "
            "longer context: for Ollama, start it with OLLAMA_CONTEXT_LENGTH, or set num_ctx in the Modelfile."
        )


def _may_be_cut(endpoint: Endpoint, prompt: Body, found: Completion) -> bool:
    """Ollama may cut to any length. A request to others costs money, so they are tried only where there is a sign."""
    size = len(json.dumps(prompt, ensure_ascii=False).encode())
    counted = found.prompt_tokens
    if found.is_from_ollama or endpoint.owner == OLLAMA:
        return counted > 0 and size > SMALLEST_CONTEXT
    if (
        not SMALLEST_CONTEXT <= counted < size / FEWEST_BYTES_A_TOKEN
    ):  # An application counts its own text too.
        return False
    return bool(counted > endpoint.found.get(_LONGEST, 0) or counted < size / MOST_BYTES_A_TOKEN)


def _lengthened(messages: list[Body]) -> list[Body]:
    """Ollama drops the earliest turns first, though never a system message."""
    first = next((turn for turn in messages if turn["role"] not in ("system", "developer")), messages[-1])
    return [{**turn, "content": turn["content"] + _PADDING} if turn is first else turn for turn in messages]
