"""Says why a checkpoint could not be loaded, and what to do about it."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from huggingface_hub.errors import GatedRepoError, RevisionNotFoundError
from safetensors import SafetensorError
from transformers import (
    PreTrainedConfig,
)
from transformers.models.auto.tokenization_auto import get_tokenizer_config

from kdps.errors import KdpsError, LoadError, caused_by, first_line
from kdps.hub import hub_or_cache
from kdps.models.checkpoints.gguf_files import is_gguf
from kdps.models.devices import is_out_of_memory
from kdps.options.groups import Runtime


@contextmanager
def explained(name: str, runtime: Runtime) -> Iterator[None]:
    with hub_or_cache(name) as offline:
        try:
            yield
        except KdpsError:
            raise
        except Exception as error:  # The Hub client, safetensors and quantisers have their own.
            raise LoadError(f"Can't load {name}: {_diagnosis(name, runtime, error, offline)}") from error


def _diagnosis(name: str, runtime: Runtime, error: Exception, offline: bool) -> str:
    """The cause and the remedy, for an error that loading `name` raised."""
    if (
        isinstance(error, ValueError)
        and not (runtime.trust_remote_code or is_gguf(name))
        and _ships_code(name, runtime.revision)
    ):
        return "it ships its own Python code. If you trust that code, add --trust-remote-code."
    if caused_by(error, SafetensorError):
        return f"a file of its weights is damaged ({first_line(error)[:200]}). Download or copy it again."
    if isinstance(error, ImportError):
        return f"{first_line(error)}. Install that package."
    if isinstance(error, RuntimeError) and is_out_of_memory(error):
        return "out of memory. Try --dtype bfloat16, another --device, or a quantised checkpoint."
    if is_gguf(name) and not isinstance(error, OSError):
        return (
            f"{first_line(error)[:300]}. Check that the file is whole. "
            "One that transformers can't dequantise works behind llama-server."
        )
    if Path(name).exists() or not isinstance(error, OSError):
        return f"{first_line(error)[:300]}. Give a causal language model that transformers can load."
    if Path(name).is_absolute() or name.startswith("."):
        return "there is no such file or folder. Check the path."
    if caused_by(error, RevisionNotFoundError):
        return "it has no such --revision. Its page on huggingface.co lists the branches and tags."
    if caused_by(error, GatedRepoError):
        return "it is gated. Accept its terms on huggingface.co, then run `hf auth login`."
    if offline or isinstance(error, ConnectionError):
        return (
            "it is neither a folder nor cached, and the Hub can't be reached. Check the name and the network."
        )
    return "it is neither a folder nor a Hub model open to you. Check the name, or run `hf auth login`."


def _ships_code(name: str, revision: str | None) -> bool:
    """Whether the model's or the tokenizer's configuration names classes of its own."""
    with suppress(OSError, ValueError):
        configs = (
            PreTrainedConfig.get_config_dict(name, revision=revision)[0],
            get_tokenizer_config(name, revision=revision),
        )
        return any("auto_map" in config for config in configs)
    return False
