"""The options that say where and how a model runs."""

from dataclasses import dataclass

from kdps.settings.measuring import OPENING, OVER_A_CORPUS, WITH_ONE_MODEL
from kdps.settings.options import OptionGroup, option
from kdps.settings.parsing import parse_device

KEY_VARIABLE = "KDPS_API_KEY"


@dataclass(frozen=True, kw_only=True)
class Runtime(OptionGroup):
    """The options that decide only how a run is computed, and are not stored.

    Another `revision` is refused by the model's fingerprint, if its weights differ.
    """

    device: str = option(
        "auto",
        OPENING,
        "auto, cpu, cuda, cuda:N or mps.",
        panel="Model",
        needs="local_model",
        parse=parse_device,
    )
    revision: str | None = option(
        None, WITH_ONE_MODEL, "A branch, tag or commit of a model on the Hub.", panel="Model"
    )
    trust_remote_code: bool = option(
        False, OPENING, "Run the Python code that a model ships with.", panel="Model"
    )
    batch_size: int | None = option(
        None,
        OPENING,
        "Most tokens in one forward pass, or sequences at a --server at a time.",
        panel="Model",
        least=1,
    )
    memory: float | None = option(
        None,
        OPENING,
        "Gigabytes for cached keys, values and states, and for packed weights.",
        panel="Model",
        needs="local_model",
        least=1e-9,
        most=1e6,
    )
    workers: int | None = option(
        None,
        OVER_A_CORPUS,
        "Run this many engines on Ray, with a GPU each where there are GPUs.",
        panel="Scaling",
        needs="local_model",
        least=1,
        most=4096,
    )
    ray_address: str | None = option(
        None,
        OVER_A_CORPUS,
        "Join this Ray cluster: HOST:PORT, or auto.",
        panel="Scaling",
        needs="local_model",
    )
    server: str | None = option(
        None,
        WITH_ONE_MODEL,
        "The URL of a vLLM or llama.cpp server that runs the model. A key goes in KDPS_API_KEY.",
        panel="Scaling",
    )
    key_env: str | None = option(KEY_VARIABLE, [], "The environment variable with the server's key.")
    kept: str = option("", [], "The folder with what `kdps diff` keeps of the first model.")

    @property
    def on_ray(self) -> bool:
        return self.workers is not None or self.ray_address is not None
