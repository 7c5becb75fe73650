"""Every option of a measurement, declared once. The command line and the Python API are built from these."""

import json
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from numbers import Integral, Real
from typing import Any, Literal, TypeVar, get_args, get_origin, get_type_hints

from kdps.errors import KdpsError

T = TypeVar("T")

SAMPLER_OPTIONS = ("k", "top_p", "top_k", "temperature", "seed", "all_samples")
MAX_K = 10_000_000


def option(default: T, panel: str, help: str, *, least: float | None = None, most: float = math.inf) -> T:
    """A field with its help text, the panel of `--help` that shows it, and the range of a number."""
    metadata = {"panel": panel, "help": help, "least": least, "most": most}
    return field(default_factory=lambda: default, metadata=metadata)


def flag(name: str) -> str:
    return {"k": "-k", "chat_options": "--chat-option"}.get(name, "--" + name.replace("_", "-"))


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The options that decide a run's results."""

    method: Literal["exact", "sample"] = option(
        "exact", "Search", "exact proves the two best responses; sample is the paper's K-DPS."
    )
    budget: int = option(20_000, "Search", "Most nodes that the exact method expands for a prompt.", least=1)

    k: int = option(2500, "Sampling", "Draws for each prompt.", least=1, most=MAX_K)
    top_p: float = option(
        0.9, "Sampling", "Draw from the best tokens that hold this share.", least=1e-9, most=1
    )
    top_k: int | None = option(None, "Sampling", "Draw from this many best tokens.", least=1)
    temperature: float = option(
        1.0, "Sampling", "Changes the draws, never their scores.", least=1e-6, most=1e6
    )
    seed: int = option(0, "Sampling", "The same seed gives the same draws.")
    all_samples: bool = option(False, "Sampling", "Finish every draw, even those that can't matter.")

    max_new_tokens: int = option(8, "Responses", "A response ends after this many tokens.", least=1)
    min_new_tokens: int = option(0, "Responses", "Leave out responses that stop sooner.", least=0)
    stop: tuple[str, ...] = option(
        (), "Responses", r"Text that ends a response; \n is a line break. Repeatable."
    )

    chat: bool | None = option(None, "Prompts", "Use the chat template. On if the model has one.")
    system: str | None = option(None, "Prompts", "System message, for prompts without their own.")
    prefill: str = option("", "Prompts", "Start the response with this text, which is not scored.")
    chat_options: Mapping[str, Any] = option(
        {}, "Prompts", "A chat template variable, such as enable_thinking=false. Repeatable."
    )

    dtype: Literal["auto", "float32", "bfloat16", "float16", "float64"] = option(
        "auto", "Model", "auto is float32 wherever the model fits."
    )

    def __post_init__(self) -> None:
        _check_fields(self)
        stop = [self.stop] if isinstance(self.stop, str) else self.stop or ()
        if not isinstance(stop, list | tuple | set) or not all(isinstance(s, str) and s for s in stop):
            raise KdpsError(f"--stop needs text that isn't empty, not {self.stop!r}.")
        object.__setattr__(self, "stop", tuple(sorted(set(stop))))
        try:
            object.__setattr__(self, "chat_options", json.loads(json.dumps(dict(self.chat_options or {}))))
        except (TypeError, ValueError) as error:
            raise KdpsError(f"chat_options must be a dict of JSON values: {error}.") from error
        if self.min_new_tokens > self.max_new_tokens:
            raise KdpsError(
                f"--min-new-tokens {self.min_new_tokens} is more than --max-new-tokens {self.max_new_tokens}, "
                "so no response is possible. Lower the first or raise the second."
            )

    def without_unused(self) -> tuple["Settings", list[str]]:
        """These settings with the other method's options at their defaults, and the flags that changed."""
        defaults = Settings()
        unused = SAMPLER_OPTIONS if self.method == "exact" else ("budget",)
        reset = {n: getattr(defaults, n) for n in unused if getattr(self, n) != getattr(defaults, n)}
        return replace(self, **reset), [flag(name) for name in reset]

    def as_json(self) -> dict[str, Any]:
        return asdict(self) | {"stop": list(self.stop)}


@dataclass(frozen=True, kw_only=True)
class Runtime:
    """The options that decide only how a run is computed. They may differ when it is resumed."""

    device: str = option("auto", "Model", "auto, cpu, cuda, cuda:N or mps.")
    trust_remote_code: bool = option(False, "Model", "Run the Python code that a model ships with.")
    batch_size: int | None = option(None, "Model", "Most tokens in one forward pass.", least=1)
    memory: float | None = option(
        None, "Model", "Gigabytes for cached keys and values.", least=1e-9, most=1e6
    )

    def __post_init__(self) -> None:
        object.__setattr__(self, "device", str(self.device))
        _check_fields(self)


def split_options(options: Mapping[str, Any]) -> tuple[Settings, Runtime]:
    settings, runtime = ({f.name for f in fields(kind)} for kind in (Settings, Runtime))
    if unknown := sorted(set(options) - settings - runtime):
        raise KdpsError(
            f"Unknown option {unknown[0]!r}. The options are {', '.join(sorted(settings | runtime))}."
        )
    return (
        Settings(**{name: value for name, value in options.items() if name in settings}),
        Runtime(**{name: value for name, value in options.items() if name in runtime}),
    )


def _check_fields(options: Settings | Runtime) -> None:
    """Check each field against its type and range, and turn NumPy's numbers into Python's."""
    hints = get_type_hints(type(options))
    for spec in fields(options):
        hint, value, name = hints[spec.name], getattr(options, spec.name), flag(spec.name)
        kinds = get_args(hint) or (hint,)
        least, most = spec.metadata["least"], spec.metadata["most"]
        if get_origin(hint) in (tuple, Mapping) or (value is None and type(None) in kinds):
            continue
        if get_origin(hint) is Literal:
            if value not in kinds:
                raise KdpsError(f"{name} must be one of {', '.join(kinds)}, not {value!r}.")
            continue
        wanted, noun = _KINDS[kinds[0]]
        if not isinstance(value, wanted) or isinstance(value, bool) != (wanted is bool):
            raise KdpsError(f"{name} must be {noun}, not {value!r}.")
        object.__setattr__(options, spec.name, kinds[0](value))
        if least is not None and not least <= kinds[0](value) <= most:
            lower = "above 0" if 0 < least < 1 else f"at least {least:g}"
            upper = "" if most == math.inf else f" and at most {most:,.0f}"
            raise KdpsError(f"{name} must be {lower}{upper}, not {value}.")


_KINDS: dict[type, tuple[type, str]] = {
    int: (Integral, "a whole number"),
    float: (Real, "a number"),
    bool: (bool, "True or False"),
    str: (str, "text"),
}
