"""Finds every model of a comparison without loading any weights, so that a typing slip costs no hour."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from transformers import PreTrainedTokenizerBase

from kdps.models.checkpoints.files import digests_of_files
from kdps.models.checkpoints.gguf_files import is_gguf
from kdps.models.checkpoints.loaded import is_classifier
from kdps.models.checkpoints.loading import (
    check_findable,
    load_configs,
    load_gguf_tokens,
    load_tokenizer,
    names_classifier,
    quiet,
)
from kdps.models.engine import CheckedModel
from kdps.models.servers.engine import ServedModel
from kdps.models.sources import ModelSource, TokenizerSource
from kdps.models.vocabulary import Vocabulary, agree
from kdps.settings.runtime import Runtime


class Entry(NamedTuple):
    model: "ModelSource | CheckedModel"
    tokenizer: TokenizerSource
    runtime: Runtime


def rival_tokenizers(first: Entry, rivals: Sequence[Entry]) -> list[TokenizerSource]:
    """Each rival's tokenizer, where None is its own. Raises `KdpsError` for a model that can't be found.

    A GGUF file with the first model's tokens gets that model's tokenizer, since transformers rebuilds a file's
    own only roughly.
    """
    with quiet():
        lent = _find(first)
        borrowing = [_borrowing(rival, lent) for rival in rivals]
        for rival in borrowing:
            _find(rival)
    return [rival.tokenizer for rival in borrowing]


def is_chat_model(entry: Entry) -> bool:
    """Whether the model writes text, and has a chat template."""
    with quiet():
        tokenizer = _find(entry)
        if isinstance(entry.model, str | os.PathLike):
            configs = load_configs(os.fspath(entry.model), entry.runtime)
            classifies = any(map(names_classifier, configs))
        else:
            classifies = is_classifier(entry.model)
    return bool(tokenizer and tokenizer.chat_template) and not classifies


def digests_of_sources(entry: Entry) -> list[dict[str, str]] | None:
    """The digests of the files of a model and its tokenizer. None if more than files decides what it computes."""
    model, tokenizer, runtime = entry
    if runtime.server or runtime.trust_remote_code or runtime.ray_address:
        return None
    if not isinstance(model, str | os.PathLike) or not isinstance(tokenizer, str | os.PathLike | None):
        return None
    try:
        own = digests_of_files(os.fspath(model), runtime.revision)
        return [own] if tokenizer is None else [own, digests_of_files(os.fspath(tokenizer), None)]
    except OSError:
        return None


def _borrowing(rival: Entry, lent: PreTrainedTokenizerBase | None) -> Entry:
    if rival.tokenizer is None and lent and isinstance(rival.model, str | os.PathLike):
        name = os.fspath(rival.model)
        if is_gguf(name) and agree(Vocabulary(lent).names, load_gguf_tokens(name, rival.runtime)):
            return rival._replace(tokenizer=lent)
    return rival


def _find(entry: Entry) -> PreTrainedTokenizerBase | None:
    """The model's tokenizer, if it is known yet."""
    model, tokenizer, runtime = entry
    if isinstance(model, CheckedModel):
        vocabulary = getattr(model, "vocabulary", None)
        return vocabulary and vocabulary.tokenizer
    name = os.fspath(model) if isinstance(model, str | os.PathLike) else None
    if name and runtime.server:
        return ServedModel(name, tokenizer, runtime, lambda notice: None).vocabulary.tokenizer
    if name:
        check_findable(name, runtime)
    if tokenizer is None:
        name = name or getattr(model, "name_or_path", None)
        return load_tokenizer(name, runtime) if name else None
    if isinstance(tokenizer, str | os.PathLike):
        return load_tokenizer(os.fspath(tokenizer), replace(runtime, revision=None))
    return tokenizer if hasattr(tokenizer, "get_vocab") else None
