"""A model's name with its own options, as `kdps diff` takes it: NAME,dtype=bfloat16."""

import re
from pathlib import Path

from kdps.errors import KdpsError

OWN_OPTIONS = ("dtype", "device", "revision", "server", "key_env", "tokenizer")
_BEFORE_AN_OPTION = re.compile(r"\s*,\s*(?=\w+\s*=)")


def split_options(text: str) -> tuple[str, dict[str, str]]:
    """The name and its options. A file or folder may have a comma in its name."""
    name, *parts = [text] if Path(text).exists() else _BEFORE_AN_OPTION.split(text.strip().rstrip(","))
    options: dict[str, str] = {}
    for part in parts:
        key, _, value = (each.strip() for each in part.partition("="))
        if key not in OWN_OPTIONS:
            raise KdpsError(f"A model takes no option {key}. After its name give {', '.join(OWN_OPTIONS)}.")
        if not value or key in options:
            raise KdpsError(f"{name} needs one value for {key}, as in NAME,dtype=bfloat16.")
        options[key] = value
    if not name:
        raise KdpsError("A model's name is missing. Give it before its options, as in NAME,dtype=bfloat16.")
    return name, options
