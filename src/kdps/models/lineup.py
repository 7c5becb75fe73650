"""Finds every model of a comparison without loading any weights, so that a typing slip costs no hour."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from transformers import PreTrainedTokenizerBase

from kdps.models.checkpoints.gguf_files import is_gguf
from kdps.models.checkpoints.loading import check_findable, load_gguf_tokens, load_tokenizer, quiet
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
