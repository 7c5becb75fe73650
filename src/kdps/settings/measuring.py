"""Every option of a measurement, declared once. The command line and the Python API are built from these."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Literal

from kdps.errors import KdpsError
from kdps.settings.options import check_fields, flag, option

SAMPLER_OPTIONS = ("k", "top_p", "top_k", "temperature", "seed", "all_samples")
MAX_K = 10_000_000
_CONFLICTS = {
    "choices": ("method", "eta", "stop"),
    "eta": ("method", "decide"),
    "decide": ("all_samples", "target"),
}


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The options that decide a run's results."""

    method: Literal["exact", "sample"] = option(
        "exact", "Search", "exact proves the two best responses; sample is the paper's K-DPS."
    )
    budget: int = option(20_000, "Search", "Most nodes that the exact method expands for a prompt.", least=1)

    decide: float | None = option(
        None, "Search", "Stop each search once its side of this potential is proven.", least=0, most=1e12
    )
    eta: float | None = option(
        None,
        "Search",
        "Search this far under the runner-up, for the local bound and its K.",
        least=0,
        most=100,
    )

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
    ladder: tuple[int, ...] = option((), "Sampling", "Also give the estimate for each of these K.")

    max_new_tokens: int = option(8, "Responses", "A response ends after this many tokens.", least=1)
    min_new_tokens: int = option(0, "Responses", "Leave out responses that stop sooner.", least=0)
    stop: tuple[str, ...] = option(
        (), "Responses", r"Text that ends a response; \n is a line break. Repeatable."
    )
    choices: tuple[str, ...] = option(
        (), "Responses", "The only responses: A,B or a JSON list; or the name of a column that has them."
    )
    same_answer: str | None = option(
        None, "Responses", "Responses are one answer if equal when normalized, or by this regular expression."
    )
    target: str | None = option(None, "Responses", "The column with the right answer, for a signed margin.")

    level: Literal["response", "token"] = option("response", "Trace", "token for the runs of kdps trace.")
    window: int = option(1, "Trace", "Compare continuations of this many tokens at each position.", least=1)
    response: str | None = option(
        None, "Trace", "The column with the response to follow. Else the greedy one."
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
        check_fields(self)
        stop = [self.stop] if isinstance(self.stop, str) else self.stop or ()
        if not isinstance(stop, list | tuple | set) or not all(isinstance(s, str) and s for s in stop):
            raise KdpsError(f"--stop needs text that isn't empty, not {self.stop!r}.")
        object.__setattr__(self, "stop", tuple(sorted(set(stop))))
        try:
            object.__setattr__(self, "chat_options", json.loads(json.dumps(dict(self.chat_options or {}))))
        except (TypeError, ValueError) as error:
            raise KdpsError(f"chat_options must be a dict of JSON values: {error}.") from error
        object.__setattr__(self, "choices", parse_choices(self.choices))
        object.__setattr__(self, "ladder", tuple(self.ladder))
        try:
            re.compile(self.same_answer or "")
        except re.error as error:
            raise KdpsError(f"--same-answer must be normalized or a regular expression: {error}.") from error
        for name, others in _CONFLICTS.items():
            for other in others:
                if self._is_set(name) and self._is_set(other):
                    first, second = (
                        f"{flag(n)} {self.method}" if n == "method" else flag(n) for n in (name, other)
                    )
                    raise KdpsError(f"{first} and {second} don't go together. Leave out one of them.")
        if self.min_new_tokens > self.max_new_tokens:
            raise KdpsError(
                f"--min-new-tokens {self.min_new_tokens} is more than --max-new-tokens {self.max_new_tokens}, "
                "so no response is possible. Lower the first or raise the second."
            )

    @property
    def compared_tokens(self) -> int:
        """The length of the responses, or continuations, whose log-probabilities make a gap."""
        return self.window if self.level == "token" else self.max_new_tokens

    @property
    def choices_column(self) -> str | None:
        """One choice would be no contest, so a single name is that of a column."""
        return self.choices[0] if len(self.choices) == 1 else None

    @property
    def columns(self) -> list[str]:
        """The input columns that results depend on."""
        return [name for name in (self.choices_column, self.target, self.response) if name is not None]

    def _is_set(self, name: str) -> bool:
        value = getattr(self, name)
        return value is not None and value is not False and value not in ((), "exact")

    def without_unused(self) -> tuple["Settings", list[str]]:
        """These settings with the other method's options at their defaults, and the flags that changed."""
        defaults = Settings()
        unused: tuple[str, ...] = ("budget",)
        if self.method == "exact":  # The local bound is about a sampler, though it draws nothing.
            unused = SAMPLER_OPTIONS if self.eta is None else ("seed", "all_samples")
        reset = {n: getattr(defaults, n) for n in unused if getattr(self, n) != getattr(defaults, n)}
        return replace(self, **reset), [flag(name) for name in reset]


@dataclass(frozen=True, kw_only=True)
class Runtime:
    """The options that decide only how a run is computed. They may differ when it is resumed.

    Another `revision` is refused by the fingerprint, if its weights differ.
    """

    device: str = option("auto", "Model", "auto, cpu, cuda, cuda:N or mps.")
    revision: str | None = option(None, "Model", "A branch, tag or commit of a model on the Hub.")
    trust_remote_code: bool = option(False, "Model", "Run the Python code that a model ships with.")
    batch_size: int | None = option(
        None, "Model", "Most tokens in one forward pass, or requests to a --server at a time.", least=1
    )
    memory: float | None = option(
        None, "Model", "Gigabytes for cached keys and values.", least=1e-9, most=1e6
    )
    workers: int | None = option(
        None,
        "Scaling",
        "Run this many engines on Ray, with a GPU each where there are GPUs.",
        least=1,
        most=4096,
    )
    ray_address: str | None = option(None, "Scaling", "Join this Ray cluster: HOST:PORT, or auto.")
    server: str | None = option(
        None,
        "Scaling",
        "The URL of a vLLM or llama.cpp server that runs the model. A key goes in KDPS_API_KEY.",
    )

    def __post_init__(self) -> None:
        object.__setattr__(self, "device", str(self.device))
        check_fields(self)

    @property
    def on_ray(self) -> bool:
        return self.workers is not None or self.ray_address is not None


@dataclass(frozen=True, kw_only=True)
class Selection:
    """The options that decide which prompts are read, and a preset for these and the settings."""

    column: str | None = option(None, "Prompts", "The column that holds the prompts.")
    template: str | None = option(
        None, "Prompts", r"Build each prompt from columns, as in 'Q: {question}\nA:'; \n is a line break."
    )
    limit: int | None = option(None, "Prompts", "Take only this many prompts, from the start.", least=1)
    max_chars: int | None = option(None, "Prompts", "Cut each prompt to this many characters.", least=1)
    preset: Literal["paper"] | None = option(
        None, "Search", "paper: K = 2,500, top-p 0.9, 32 new tokens, 2,000 prompts cut to 64 characters."
    )

    def __post_init__(self) -> None:
        check_fields(self)
        if self.column is not None and self.template is not None:
            raise KdpsError("--column and --template both say what the prompt is. Leave out one of them.")


def parse_choices(value: Any) -> tuple[str, ...]:
    """From a list, a JSON list, or text with commas, around which spaces don't count."""
    if isinstance(value, str):
        try:
            value = (
                json.loads(value) if value.lstrip().startswith("[") else [c.strip() for c in value.split(",")]
            )
        except ValueError as error:
            raise KdpsError(f"The choices are not a valid JSON list ({error}). Use double quotes.") from error
    value = () if value is None else value
    if not isinstance(value, list | tuple) or not all(isinstance(c, str | Real) and str(c) for c in value):
        raise KdpsError(f"The choices must be texts that aren't empty, such as yes,no, not {value!r}.")
    choices = tuple(map(str, value))
    if len(set(choices)) < len(choices):
        raise KdpsError(f"The choices {list(choices)} hold one twice. Give each once.")
    return choices
