"""The `Scorer` of any language model, given a way to get its tables."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Protocol

import torch

from kdps.errors import PromptError
from kdps.models.prefixes import Tokens
from kdps.models.scoring.interface import Decoded, Divergence, Written
from kdps.models.scoring.kept import Kept
from kdps.models.scoring.layer import OutputLayer
from kdps.models.scoring.tables import LISTED, Tables, TopTables, WholeTables, divergence
from kdps.models.vocabulary import Vocabulary, agree


class TableSource(Protocol):
    """A model of `size` tokens. With a `layer` it gives whole tables, and else top logprobs."""

    size: int
    device: torch.device
    layer: OutputLayer | None

    def tables(self, prompt: Tokens, response: Tokens) -> Tables:
        """The distribution before each token of the response. It may depend on nothing else."""


class TableScorer:
    def __init__(self, source: TableSource, vocabulary: Vocabulary, folder: Path) -> None:
        self._source = source
        self._vocabulary = vocabulary
        self._kept = Kept(folder, source.device)
        self.listed = 1 if source.layer else LISTED
        self._has_kept_model = False

    def keep(self, key: str, written: Written, steps: Sequence[Decoded]) -> Divergence | None:
        source = self._source
        scored = source.tables(written.prompt, written.tokens)
        decoded: Tables
        if isinstance(scored, WholeTables):
            states = torch.stack([torch.as_tensor(step.state) for step in steps])
            decoded = replace(scored, states=states)
        else:
            decoded = TopTables.of([step.table for step in steps], source.size)
        found = divergence(decoded, scored, source.device)
        if found:
            if not self._has_kept_model:
                self._kept.write_model(self._vocabulary.names, source.layer)
                self._has_kept_model = True
            self._kept.write(key, written, scored)
        return found

    def has(self, key: str) -> bool:
        return self._kept.has(key)

    def kept(self, key: str) -> Written:
        if not self._kept.has(key):
            raise PromptError(
                "The first model's response is missing. Its own result says why, unless it was deleted."
            )
        return self._kept.written(key)

    def can_read(self, response: Tokens) -> bool:
        return self._shares_tokens and max(response) < self._source.size

    def against(self, key: str, prompt: Tokens, response: Tokens) -> Divergence | None:
        first = self._kept.tables(key)
        return divergence(first, self._source.tables(prompt, response), self._source.device)

    @cached_property
    def _shares_tokens(self) -> bool:
        return agree(self._kept.tokens(), self._vocabulary.names)
