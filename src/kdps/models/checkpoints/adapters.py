"""PEFT adapters, which name the model that they were trained on."""

import json
import warnings
from pathlib import Path
from typing import Any

from transformers.utils import find_adapter_config_file

from kdps.errors import KdpsError


def adapter_config(name: str, revision: str | None) -> dict[str, Any] | None:
    """None if `name` is a whole model."""
    path = find_adapter_config_file(name, revision=revision)
    if path is None:
        return None
    config: dict[str, Any] = json.loads(Path(path).read_bytes())
    if config.get("base_model_name_or_path") in (None, "", name):
        raise KdpsError(
            f"The adapter {name} names no base model. Set base_model_name_or_path in its {Path(path).name}."
        )
    if config.get("num_virtual_tokens"):
        raise KdpsError(
            f"{name} is a prompt-tuning adapter, which kdps can't run. Give one that changes weights, like LoRA."
        )
    return config


def with_adapter(model: Any, name: str, revision: str | None) -> Any:
    """It stays unmerged: merging would round it away in half precision or in a quantised model."""
    from peft import PeftModel

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        adapted = PeftModel.from_pretrained(model, name, revision=revision, torch_device=str(model.device))
    if any("missing adapter keys" in str(warning.message) for warning in caught):
        raise KdpsError(
            f"The adapter {name} lacks weights for its base model. Check that it was trained on that one."
        )
    return adapted.get_base_model()
