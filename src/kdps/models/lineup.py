"""Finds every model of a comparison before any weights are loaded, so that a typo fails early."""

import os
from collections.abc import Sequence
from typing import TypeAlias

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
from kdps.models.servers.engine import ServedModel, tokenizer_and_configs
from kdps.models.sources import ModelSource, TokenizerSource
from kdps.models.vocabulary import Vocabulary, agree
from kdps.options.groups import Runtime

AnySource: TypeAlias = "ModelSource | CheckedModel"
Entry: TypeAlias = tuple[AnySource, Runtime]


def rival_tokenizers(first: Entry | None, rivals: Sequence[Entry]) -> list[TokenizerSource]:
    """Each rival's tokenizer, or None for its own. Raises `KdpsError` if a model isn't found.

    A GGUF file with the first model's tokens gets that model's tokenizer, since transformers
    rebuilds a file's own only roughly.
    """
    with quiet():
        lent = _find(*first) if first else None
        tokenizers = [_tokenizer_for(*rival, lent) for rival in rivals]
        for (model, runtime), tokenizer in zip(rivals, tokenizers, strict=True):
            _find(model, runtime.changed(tokenizer=tokenizer))
    return tokenizers


def is_chat_model(model: AnySource, runtime: Runtime) -> bool:
    """Whether it writes text, and has a chat template."""
    with quiet():
        # A dry run must not ask the server.
        if runtime.server and isinstance(model, str | os.PathLike):
            tokenizer, configs = tokenizer_and_configs(runtime.tokenizer or model, runtime)
        elif isinstance(model, str | os.PathLike):
            tokenizer = _find(model, runtime)
            configs = load_configs(os.fspath(model), runtime)
        else:
            network = getattr(getattr(model, "loaded", None), "model", model)  # If it is opened.
            if is_classifier(network):
                return False
            tokenizer = _find(model, runtime)
            configs = [getattr(network, "config", None)]
    return bool(tokenizer and tokenizer.chat_template) and not any(map(names_classifier, configs))


def digests_of_sources(model: AnySource, runtime: Runtime) -> list[dict[str, str]] | None:
    """Hash a model's and its tokenizer's files. None if they alone don't decide its output."""
    tokenizer = runtime.tokenizer
    if runtime.server or runtime.trust_remote_code or runtime.ray_address:
        return None
    if not isinstance(model, str | os.PathLike) or not isinstance(tokenizer, str | os.PathLike | None):
        return None
    try:
        digests = [digests_of_files(os.fspath(model), runtime.revision)]
        if tokenizer is not None:
            digests.append(digests_of_files(os.fspath(tokenizer), None))
        return digests
    except OSError:
        return None


def _tokenizer_for(
    model: AnySource, runtime: Runtime, lent: PreTrainedTokenizerBase | None
) -> TokenizerSource:
    if runtime.tokenizer is None and lent and isinstance(model, str | os.PathLike):
        name = os.fspath(model)
        if is_gguf(name) and agree(Vocabulary(lent).names, load_gguf_tokens(name, runtime)):
            return lent
    return runtime.tokenizer


def _find(model: AnySource, runtime: Runtime) -> PreTrainedTokenizerBase | None:
    """The model's tokenizer, if it is known yet."""
    tokenizer = runtime.tokenizer
    if isinstance(model, CheckedModel):
        vocabulary = getattr(model, "vocabulary", None)
        return vocabulary.tokenizer if vocabulary else None
    name = os.fspath(model) if isinstance(model, str | os.PathLike) else None
    if name and runtime.server:
        return ServedModel(name, tokenizer, runtime, lambda notice: None).vocabulary.tokenizer
    if name:
        check_findable(name, runtime)
    if tokenizer is None:
        name = name or getattr(model, "name_or_path", None)
        return load_tokenizer(name, runtime) if name else None
    if isinstance(tokenizer, str | os.PathLike):
        return load_tokenizer(os.fspath(tokenizer), runtime.changed(revision=None))
    return tokenizer if hasattr(tokenizer, "get_vocab") else None
