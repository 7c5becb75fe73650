"""The keywords of the public functions. `make types` writes this file from the declared options."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, Literal, TypedDict


class MeasureOptions(TypedDict, total=False):
    """The keywords of `kdps.measure`."""

    method: Literal["exact", "sample"]
    budget: int
    decide: float | None
    eta: float | None
    k: int
    top_p: float
    top_k: int | None
    temperature: float
    seed: int
    all_samples: bool
    max_new_tokens: int
    min_new_tokens: int
    stop: str | Collection[str] | None
    choices: str | Sequence[str | float] | None
    answer: str | Callable[[str, Mapping[str, Any]], object] | None
    target: str | None
    target_as: Literal["auto", "text", "letter", "index0", "index1"]
    chat: bool | None
    system: str | None
    prefill: str
    thinking: Literal["off", "greedy"] | None
    max_thought_tokens: int
    chat_options: Mapping[str, object] | None
    dtype: Literal["auto", "float32", "bfloat16", "float16", "float64"]
    column: str | None
    template: str | None
    encoding: str | None
    limit: int | None
    max_chars: int | None
    preset: Literal["paper"] | None
    device: object
    revision: str | None
    trust_remote_code: bool
    batch_size: int | None
    memory: float | None
    workers: int | None
    ray_address: str | None
    server: str | None
    same_answer: str | Callable[[str, Mapping[str, Any]], object] | None


class AnswersOptions(TypedDict, total=False):
    """The keywords of `kdps.answers`."""

    budget: int
    width: float
    confidence: float
    threshold: float | None
    top_p: float
    top_k: int | None
    temperature: float
    seed: int
    max_new_tokens: int
    stop: str | Collection[str] | None
    choices: str | Sequence[str | float] | None
    answer: str | Callable[[str, Mapping[str, Any]], object] | None
    target: str | None
    target_as: Literal["auto", "text", "letter", "index0", "index1"]
    chat: bool | None
    system: str | None
    prefill: str
    thinking: Literal["off", "greedy"] | None
    max_thought_tokens: int
    chat_options: Mapping[str, object] | None
    dtype: Literal["auto", "float32", "bfloat16", "float16", "float64"]
    column: str | None
    template: str | None
    encoding: str | None
    limit: int | None
    max_chars: int | None
    device: object
    revision: str | None
    trust_remote_code: bool
    batch_size: int | None
    memory: float | None
    workers: int | None
    ray_address: str | None
    server: str | None
    same_answer: str | Callable[[str, Mapping[str, Any]], object] | None


class DiffOptions(TypedDict, total=False):
    """The keywords of `kdps.diff`."""

    by: str | None
    max_differ: float | None
    max_changed: float | None
    max_broken: float | None
    max_kl: float | None
    format: Literal["png", "pdf", "svg"] | Sequence[Literal["png", "pdf", "svg"]]
    budget: int
    width: float
    confidence: float
    top_p: float
    top_k: int | None
    temperature: float
    seed: int
    max_new_tokens: int
    stop: str | Collection[str] | None
    choices: str | Sequence[str | float] | None
    answer: str | Callable[[str, Mapping[str, Any]], object] | None
    target: str | None
    target_as: Literal["auto", "text", "letter", "index0", "index1"]
    chat: bool | None
    system: str | None
    prefill: str
    thinking: Literal["off", "greedy"] | None
    max_thought_tokens: int
    chat_options: Mapping[str, object] | None
    dtype: Literal["auto", "float32", "bfloat16", "float16", "float64"]
    column: str | None
    template: str | None
    encoding: str | None
    limit: int | None
    max_chars: int | None
    device: object
    trust_remote_code: bool
    batch_size: int | None
    memory: float | None
    workers: int | None
    ray_address: str | None
    same_answer: str | Callable[[str, Mapping[str, Any]], object] | None


class FlipOptions(TypedDict, total=False):
    """The keywords of `kdps.flip`."""

    max_new_tokens: int
    stop: str | Collection[str] | None
    choices: str | Sequence[str | float] | None
    answer: str | Callable[[str, Mapping[str, Any]], object] | None
    target: str | None
    target_as: Literal["auto", "text", "letter", "index0", "index1"]
    edits: str | Iterable[str] | None
    variants: str | None
    fields: str | Iterable[str] | None
    max_edits: int
    max_tries: int
    template: str | None
    chat: bool | None
    system: str | None
    prefill: str
    thinking: Literal["off", "greedy"] | None
    max_thought_tokens: int
    chat_options: Mapping[str, object] | None
    dtype: Literal["auto", "float32", "bfloat16", "float16", "float64"]
    column: str | None
    encoding: str | None
    limit: int | None
    max_chars: int | None
    device: object
    revision: str | None
    trust_remote_code: bool
    batch_size: int | None
    memory: float | None
    workers: int | None
    ray_address: str | None
    server: str | None
    same_answer: str | Callable[[str, Mapping[str, Any]], object] | None


class TraceOptions(TypedDict, total=False):
    """The keywords of `kdps.trace`."""

    budget: int
    max_new_tokens: int
    min_new_tokens: int
    stop: str | Collection[str] | None
    answer: str | Callable[[str, Mapping[str, Any]], object] | None
    target: str | None
    window: int
    response: str | None
    probe: int
    chat: bool | None
    system: str | None
    prefill: str
    thinking: Literal["off", "greedy"] | None
    max_thought_tokens: int
    chat_options: Mapping[str, object] | None
    dtype: Literal["auto", "float32", "bfloat16", "float16", "float64"]
    column: str | None
    template: str | None
    encoding: str | None
    limit: int | None
    max_chars: int | None
    device: object
    revision: str | None
    trust_remote_code: bool
    batch_size: int | None
    memory: float | None
    workers: int | None
    ray_address: str | None
    server: str | None
    same_answer: str | Callable[[str, Mapping[str, Any]], object] | None


class ConvergeOptions(TypedDict, total=False):
    """The keywords of `kdps.converge`."""

    delta: float
    repeats: int
    error: float
    lambdas: Sequence[float]
    format: Literal["png", "pdf", "svg"] | Sequence[Literal["png", "pdf", "svg"]]
    budget: int
    eta: float | None
    k: int
    top_p: float
    top_k: int | None
    temperature: float
    seed: int
    all_samples: bool
    max_new_tokens: int
    min_new_tokens: int
    stop: str | Collection[str] | None
    answer: str | Callable[[str, Mapping[str, Any]], object] | None
    chat: bool | None
    system: str | None
    prefill: str
    thinking: Literal["off", "greedy"] | None
    max_thought_tokens: int
    chat_options: Mapping[str, object] | None
    dtype: Literal["auto", "float32", "bfloat16", "float16", "float64"]
    column: str | None
    template: str | None
    encoding: str | None
    limit: int | None
    max_chars: int | None
    preset: Literal["paper"] | None
    device: object
    revision: str | None
    trust_remote_code: bool
    batch_size: int | None
    memory: float | None
    workers: int | None
    ray_address: str | None
    server: str | None
    same_answer: str | Callable[[str, Mapping[str, Any]], object] | None


class BoundaryOptions(TypedDict, total=False):
    """The keywords of `kdps.boundary`."""

    slots: Mapping[str, str | Iterable[str | float]] | None
    resolution: int | None
    epsilon: float | None
    format: Literal["png", "pdf", "svg"] | Sequence[Literal["png", "pdf", "svg"]]
    budget: int
    odds: bool
    width: float
    confidence: float
    top_p: float
    top_k: int | None
    temperature: float
    seed: int
    max_new_tokens: int
    min_new_tokens: int
    stop: str | Collection[str] | None
    choices: str | Sequence[str | float] | None
    answer: str | Callable[[str, Mapping[str, Any]], object] | None
    chat: bool | None
    system: str | None
    prefill: str
    thinking: Literal["off", "greedy"] | None
    max_thought_tokens: int
    chat_options: Mapping[str, object] | None
    dtype: Literal["auto", "float32", "bfloat16", "float16", "float64"]
    device: object
    revision: str | None
    trust_remote_code: bool
    batch_size: int | None
    memory: float | None
    server: str | None
    same_answer: str | Callable[[str, Mapping[str, Any]], object] | None


class MapOptions(TypedDict, total=False):
    """The keywords of `kdps.map`."""

    epsilon: float | None
    kind: Literal["contour", "surface", "heatmap"] | Sequence[Literal["contour", "surface", "heatmap"]] | None
    format: Literal["png", "pdf", "svg"] | Sequence[Literal["png", "pdf", "svg"]]
    projection: Literal["umap", "pca"]
    embed_model: str | None
    columns: str | Iterable[str] | None
    interpolation: Literal["nearest", "linear", "cubic"]
    value: Literal["potential", "margin"]
    count_repeats: bool


class CompareOptions(TypedDict, total=False):
    """The keywords of `kdps.compare`."""

    epsilon: float | None
    by: str | None
    max_changed: float | None
    format: Literal["png", "pdf", "svg"] | Sequence[Literal["png", "pdf", "svg"]]
    projection: Literal["umap", "pca"]
    embed_model: str | None
    columns: str | Iterable[str] | None


class ShowOptions(TypedDict, total=False):
    """The keywords of `kdps.show`."""

    epsilon: float | None
    top: int


class ExportOptions(TypedDict, total=False):
    """The keywords of `kdps.export`."""

    epsilon: float | None
    delta: float
    lambda_: float
    format: Literal["jsonl", "csv", "parquet"] | None


class OpenOptions(TypedDict, total=False):
    """The keywords of `kdps.open`."""

    dtype: Literal["auto", "float32", "bfloat16", "float16", "float64"]
    device: object
    revision: str | None
    trust_remote_code: bool
    batch_size: int | None
    memory: float | None
    server: str | None
