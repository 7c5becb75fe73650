"""How a user names a model, or hands over a loaded one."""

import os
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    from torch.nn import Module
    from transformers import PreTrainedTokenizerBase

StrPath: TypeAlias = str | os.PathLike[str]
ModelSource: TypeAlias = "StrPath | Module"
TokenizerSource: TypeAlias = "StrPath | PreTrainedTokenizerBase | None"
