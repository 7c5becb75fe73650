"""GGUF files, on disk or on the Hub, which transformers reads by dequantising them."""

from pathlib import Path

from huggingface_hub import hf_hub_download
from transformers.integrations.gguf import read_gguf_metadata

from kdps.errors import LoadError

_SAMPLING = "general.sampling."
_TOKENS = "tokenizer.ggml.tokens"


def is_gguf(name: str) -> bool:
    return name.lower().endswith(".gguf") and not Path(name).is_dir()


def gguf_path(name: str, revision: str | None) -> Path:
    """The file of that name, or else the Hub's copy of `owner/repository/file.gguf`."""
    path = Path(name)
    if path.is_file():
        return path.absolute()
    if len(path.parts) < 3 or path.is_absolute() or Path(path.parts[0]).exists():
        raise LoadError(
            f"There is no file {name}. Check its path. One on the Hub is owner/repository/file.gguf."
        )
    return Path(hf_hub_download("/".join(path.parts[:2]), "/".join(path.parts[2:]), revision=revision))


def located(name: str, revision: str | None) -> tuple[str, dict[str, str | None]]:
    """The first argument and the keywords with which `from_pretrained` finds this checkpoint."""
    if not is_gguf(name):
        return name, {"revision": revision}
    path = gguf_path(name, revision)
    return str(path.parent), {"gguf_file": path.name}


def gguf_tokens(path: Path) -> list[str | None]:
    """The file's tokens, by id."""
    return list(read_gguf_metadata(str(path), [_TOKENS])[0][_TOKENS])


def gguf_sampling(path: Path) -> dict[str, object]:
    """The sampler's values in the file, under transformers' names."""
    names = {"temp": "temperature", "penalty_repeat": "repetition_penalty"}
    metadata = read_gguf_metadata(str(path))[0].items()
    own = {key.removeprefix(_SAMPLING): value for key, value in metadata if key.startswith(_SAMPLING)}
    return {
        names.get(key, key): round(value, 6) if isinstance(value, float) else value
        for key, value in own.items()
    }
