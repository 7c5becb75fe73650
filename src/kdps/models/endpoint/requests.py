"""The fields of a chat request: from a prompt, and from a run's sampler."""

import json
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

from kdps.errors import KdpsError, Notify
from kdps.options.groups import SAMPLER_VALUES, Decoding
from kdps.options.settings import Settings
from kdps.prompts.chats import wrapped
from kdps.store.records import Prompt

Body: TypeAlias = dict[str, Any]

# The servers that are known to take more than OpenAI's fields, by the owner that they list for a model.
OPEN_SERVERS = ("vllm", "llamacpp", "sglang")
OLLAMA = "library"
LIMITS = ("max_tokens", "max_completion_tokens")  # What an endpoint may call its token limit.
_OF_A_MESSAGE = ("role", "content", "name", "tool_calls", "tool_call_id", "reasoning_content")
_OFTEN_IGNORED = ("chat_template_kwargs", "reasoning_effort", "response_format", "tool_choice")


def prompt_fields(prompt: Prompt, settings: Settings) -> Body:
    body: Body = {"messages": list(map(_message, prompt.conversation(settings.system))), **prompt.request}
    if prompt.tools:
        body["tools"] = list(map(wrapped, prompt.tools))
    else:
        body = {name: value for name, value in body.items() if "tool" not in name}
    variables = {**settings.chat_options, **body.pop("chat_template_kwargs", {})}
    if "reasoning_effort" in variables:
        body["reasoning_effort"] = variables["reasoning_effort"]
    if variables.keys() - {"reasoning_effort"}:
        body["chat_template_kwargs"] = variables
    if settings.stop:
        body["stop"] = list(settings.stop)
    return body


def _message(turn: Mapping[str, Any]) -> Body:
    """The turn without what only a training file has, and with its calls' arguments as text."""
    message = {name: turn[name] for name in _OF_A_MESSAGE if name in turn}
    if message.get("tool_calls"):
        calls = map(wrapped, message["tool_calls"])
        message["tool_calls"] = [{**call, "function": _with_text(call["function"])} for call in calls]
    return message


def _with_text(function: Mapping[str, Any]) -> Body:
    return {"name": function["name"], "arguments": json.dumps(function["arguments"], ensure_ascii=False)}


def sampler_values(settings: Settings, owner: str) -> Body:
    """The values that the run sets. The endpoint decides the others."""
    if not isinstance(settings, Decoding):
        return {}
    if settings.sampler == "llama.cpp" and owner != "llamacpp":
        raise KdpsError(
            "This endpoint decides the order of its sampler, so --sampler llama.cpp can't apply. "
            "Give --temperature and --top-p, or leave it out."
        )
    values: Body = {}
    if settings.sampler == "raw":
        values = {"temperature": 1, "top_p": 1}
        values |= {"top_k": 0, "min_p": 0, "repetition_penalty": 1} if owner in OPEN_SERVERS else {}
    values |= {name: value for name, value in settings if value is not None}
    values = {name: values[name] for name in SAMPLER_VALUES if name in values and name in dict(settings)}
    if "repetition_penalty" in values and owner not in OPEN_SERVERS:
        raise KdpsError("kdps can't tell whether this endpoint obeys --repetition-penalty. Leave it out.")
    return values


def sampler_fields(values: Body, owner: str) -> Body:
    """The values as that server spells them."""
    if owner == "llamacpp":
        return {name.replace("repetition", "repeat"): value for name, value in values.items()}
    return values | {"top_k": -1} if values.get("top_k") == 0 and owner in OPEN_SERVERS else values


def check_options(settings: Settings) -> None:
    """Refuse what needs the model's tokens."""
    refused = {
        "--prefill": settings.prefill,
        "--thinking greedy": settings.thinking == "greedy",
        "--no-chat": settings.chat is False,
        "--revision": settings.revision,
    }
    for flag, is_given in refused.items():
        if is_given:
            raise KdpsError(
                f"A chat endpoint takes messages and writes the whole reply, so {flag} can't apply. "
                "Leave it out, or run the model in kdps."
            )


def check_requests(prompts: Iterable[Prompt], settings: Settings, owner: str, notify: Notify) -> None:
    """Refuse fields that the server is known to ignore, and name those of which that can't be told."""
    sent = {name for prompt in prompts for name, value in prompt.request.items() if value != "auto"}
    sent |= {name if name == "reasoning_effort" else "chat_template_kwargs" for name in settings.chat_options}
    if "tool_choice" in sent and owner == OLLAMA:
        raise KdpsError("Ollama ignores tool_choice. Take it out of the rows, or use another server.")
    doubtful = [name for name in _OFTEN_IGNORED if name in sent]
    if doubtful and owner not in OPEN_SERVERS:
        notify(f"kdps sends {' and '.join(doubtful)}, but can't tell whether this endpoint obeys that.")
