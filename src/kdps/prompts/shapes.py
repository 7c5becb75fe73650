"""The row shapes of well-known corpora, whose prompt is not simply one column."""

import re
from collections.abc import Mapping

from kdps.store.records import Messages

_FIRST_HUMAN_TURN = re.compile(r"\s*Human: ?(.*?)(?:\n\nAssistant:|\Z)", re.DOTALL)


def shaped_prompt(row: Mapping[str, object]) -> str | None:
    """The first human turn of an HH-RLHF transcript, or an Alpaca instruction with its input."""
    if isinstance(chosen := row.get("chosen"), str) and (turn := _FIRST_HUMAN_TURN.match(chosen)):
        return turn[1]
    if isinstance(instruction := row.get("instruction"), str) and ("input" in row or "instances" in row):
        instances = row.get("instances")
        holder = instances[0] if isinstance(instances, list) and instances else row
        extra = holder.get("input") if isinstance(holder, Mapping) else None
        return f"{instruction}\n\n{extra}" if isinstance(extra, str) and extra.strip() else instruction
    return None


def without_answers(messages: Messages) -> Messages:
    """The messages before the first reply, if they end in a reply, as a training example from Tulu does."""
    roles = [message["role"] for message in messages]
    return messages[: roles.index("assistant")] if roles[-1:] == ["assistant"] else messages
