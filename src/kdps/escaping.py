"""Words for terminals and pictures. Users' text must never act on a terminal or reorder a line."""

import re

from kdps.store.manifest import Manifest

_HIDDEN = re.compile("[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def visible(text: str, limit: int | None = None, *, keep_lines: bool = False) -> str:
    """Control characters become their escapes, such as \\n. Text over `limit` loses its middle."""
    if limit is not None and len(text) > limit:
        text = f"{text[: limit // 2]} … {text[-(limit // 2 - 3) :]}"
    if keep_lines:
        return "\n".join(map(visible, text.split("\n")))
    return _HIDDEN.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def quoted(text: str | None, limit: int | None = None) -> str:
    return f'"{visible(text or "", limit)}"'


def describe(manifest: Manifest) -> str:
    """The settings that a reader needs to make sense of the gaps."""
    settings = manifest.settings
    method = "exact search" if settings.method == "exact" else f"K = {settings.k:,}, top-p {settings.top_p:g}"
    responses = f"up to {settings.max_new_tokens:,} new token{'s' * (settings.max_new_tokens != 1)}"
    if settings.level == "token":
        method = "token level" if settings.window == 1 else f"token level, window {settings.window}"
        responses = "given responses" if settings.response else f"greedy, {responses}"
    elif settings.choices:
        responses = "given choices"
    elif manifest.labels:
        responses = f"{len(manifest.labels)} labels"
    return f"{method}, {responses}{', by answer' * bool(settings.same_answer)}, {manifest.server or settings.dtype}"
