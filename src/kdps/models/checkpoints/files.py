"""The files that a named checkpoint is loaded from."""

import hashlib
from pathlib import Path

from safetensors import safe_open
from transformers.utils import SAFE_WEIGHTS_INDEX_NAME, SAFE_WEIGHTS_NAME, cached_file
from transformers.utils.hub import get_checkpoint_shard_files

from kdps.hub import hub_or_cache
from kdps.models.checkpoints.adapters import adapter_config
from kdps.models.checkpoints.gguf_files import gguf_path, is_gguf


def optional_file(name: str, file: str, revision: str | None) -> str | None:
    path: str | None = cached_file(
        name,
        file,
        revision=revision,
        _raise_exceptions_for_missing_entries=False,
        _raise_exceptions_for_connection_errors=False,
    )
    return path


def is_in_bfloat16(name: str, revision: str | None) -> bool:
    """Whether the files have every matrix in bfloat16. What a configuration says of that is often wrong."""
    if single := optional_file(name, SAFE_WEIGHTS_NAME, revision):
        paths = [single]
    elif index := optional_file(name, SAFE_WEIGHTS_INDEX_NAME, revision):
        paths, _ = get_checkpoint_shard_files(name, index, revision=revision)
    else:
        return False
    dtypes = set()
    for path in paths:
        with safe_open(path, "pt") as file:
            tensors = map(file.get_slice, file.keys())
            dtypes |= {tensor.get_dtype() for tensor in tensors if len(tensor.get_shape()) > 1}
    return dtypes == {"BF16"}


def digests_of_files(name: str, revision: str | None) -> dict[str, str]:
    """Hash each file, and those of an adapter's base. On the Hub, the commit stands for all."""
    with hub_or_cache(name):
        if is_gguf(name):
            return {name: _digest(gguf_path(name, revision))}
        adapter = adapter_config(name, revision)
        folder = Path(name)
        if folder.is_dir():
            paths = [*folder.iterdir(), *folder.glob("additional_chat_templates/*")]
            digests = {str(path.relative_to(folder)): _digest(path) for path in paths if path.is_file()}
        else:
            some_file = "adapter_config.json" if adapter else "tokenizer_config.json"
            digests = {name: Path(cached_file(name, some_file, revision=revision)).parent.name}
    if adapter:
        base = digests_of_files(adapter["base_model_name_or_path"], adapter.get("revision"))
        digests |= {f"base/{file}": digest for file, digest in base.items()}
    return digests


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
