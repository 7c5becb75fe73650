"""Loads a checkpoint by Hub name or folder."""

import io
import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, redirect_stderr, suppress
from pathlib import Path
from typing import Any, NamedTuple

import torch
from transformers import (
    MODEL_FOR_CAUSAL_LM_MAPPING,
    MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING,
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    AutoModelForSequenceClassification,
    AutoTokenizer,
    GenerationConfig,
    GgufConfig,
    PreTrainedConfig,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)
from transformers.pytorch_utils import Conv1D
from transformers.utils import has_file, logging

from kdps.errors import KdpsError, Notify
from kdps.hub import hub_or_cache
from kdps.models.checkpoints.adapters import adapter_config, saved_sizes, with_adapter
from kdps.models.checkpoints.diagnosis import explained
from kdps.models.checkpoints.files import is_in_bfloat16, optional_file
from kdps.models.checkpoints.gguf_files import gguf_path, gguf_tokens, is_gguf, located
from kdps.models.checkpoints.gguf_rope import restore_rope
from kdps.models.checkpoints.quantisation import (
    check_method,
    check_scales_used,
    is_dequantised,
    quantisation_of,
)
from kdps.models.devices import choose_device, emulates_bfloat16, free_bytes
from kdps.models.narrow import declared_narrow, keep_narrow
from kdps.models.products import reads_bfloat16
from kdps.options.groups import Runtime

WEIGHT_SHARE = 0.7  # A model runs in float32 if that takes at most this share of free memory.


class Checkpoint(NamedTuple):
    """A loaded model. If it `is_dequantised`, it runs quantised weights in plain arithmetic."""

    model: PreTrainedModel
    is_dequantised: bool


def load_model(
    name: str,
    dtype: str,
    runtime: Runtime,
    notify: Notify,
    labels: int | None = None,
    *,
    is_base: bool = False,
) -> Checkpoint:
    """Load a checkpoint. One that `is_base` of an adapter may become a classifier of that many `labels`."""
    if runtime.revision is not None and Path(name).is_dir():
        raise KdpsError(
            f"{name} is a folder, so it has no revisions. Give the checkpoint's own folder as --model."
        )
    with explained(name, runtime):
        adapter = adapter_config(name, runtime.revision)
        if adapter:
            base = runtime.changed(revision=adapter.get("revision"))
            sizes = saved_sizes(name, runtime.revision)
            labels = sizes.labels if adapter.get("task_type") == "SEQ_CLS" else None
            model, dequantised = load_model(
                adapter["base_model_name_or_path"], dtype, base, notify, labels, is_base=True
            )
            if sizes.vocabulary not in (None, len(model.get_input_embeddings().weight)):
                model.resize_token_embeddings(sizes.vocabulary, mean_resizing=False)
            return Checkpoint(with_adapter(model, name, runtime.revision), dequantised)
    device = choose_device(runtime.device)
    trust = {"trust_remote_code": runtime.trust_remote_code}
    with explained(name, runtime):
        place, which = located(name, runtime.revision)
        config = AutoConfig.from_pretrained(place, **which, **trust)
        check_supported(config)
        check_method(name, config)
        _check_generation_config(name, runtime.revision)
        is_quantised = quantisation_of(config) is not None
        if is_gguf(name):
            restore_rope(config, gguf_path(name, runtime.revision))
        auto = _generator_class(config)
        if labels or names_classifier(config):
            auto = AutoModelForSequenceClassification
        if labels and labels != config.num_labels:
            config.num_labels = labels
        is_plain = not (
            is_quantised or is_base or is_gguf(name) or auto is AutoModelForSequenceClassification
        )
        may_be_narrow = is_plain and reads_bfloat16(device) and is_in_bfloat16(name, runtime.revision)
        if dtype == "mixed":
            if not may_be_narrow:
                raise KdpsError(
                    "--dtype mixed needs a language model's checkpoint in bfloat16, without an adapter, on an x86 "
                    "processor or a GPU that has bfloat16. Give --dtype float32."
                )
            dtype = "float32"
        if not is_quantised and dtype == "auto":
            with torch.device("meta"), declared_narrow() if may_be_narrow else nullcontext():
                empty = auto.from_config(config, **trust, dtype=torch.float32)
            dtype = _widest_dtype(sum(weight.nbytes for weight in empty.parameters()), device)
            if dtype != "float32":
                notify(
                    f"The model doesn't fit on {device} in float32, so it runs in {dtype}, which is less exact."
                )
        # Dequantising draws a bar that `quiet` can't turn off.
        hides_bar = is_gguf(name) and not sys.stderr.isatty()
        is_narrow = may_be_narrow and dtype == "float32"
        with (
            redirect_stderr(io.StringIO() if hides_bar else sys.stderr),
            declared_narrow() if is_narrow else nullcontext(),
        ):
            model, report = auto.from_pretrained(
                place,
                **which,
                **({"quantization_config": GgufConfig(dequantize=True)} if is_gguf(name) else {}),
                config=config,
                ignore_mismatched_sizes=bool(labels),
                dtype=dtype,
                device_map={"": device},
                output_loading_info=True,
                use_kernels=False,  # Or it downloads code for a GPU, and fails if it can't.
                **trust,
            )
    if is_narrow:
        keep_narrow(model)
    _lay_out_by_output(model)
    if model.dtype == torch.bfloat16 and emulates_bfloat16(device):
        notify(f"{device} only emulates bfloat16, which is slow. --dtype float16 is faster there.")
    check_scales_used(name, model, report["unexpected_keys"])
    missing = sorted(
        key for key in report["missing_keys"] if not labels or key.startswith(model.base_model_prefix)
    )
    if missing:
        raise KdpsError(
            f"{name} lacks {len(missing)} of its weights, such as {missing[0]}, "
            "so its scores would be random. Give a whole text-generation or classification checkpoint."
        )
    return Checkpoint(model, is_gguf(name) or (is_quantised and is_dequantised(model)))


def load_tokenizer(name: str, runtime: Runtime) -> PreTrainedTokenizerBase:
    """The checkpoint's tokenizer. An adapter that has none of its own gets its base model's."""
    revision = runtime.revision
    with explained(name, runtime):
        adapter = adapter_config(name, revision)
        if adapter and not has_file(name, "tokenizer_config.json", revision=revision):
            name = adapter["base_model_name_or_path"]
            revision = adapter.get("revision")
        place, which = located(name, revision)
        tokenizer = AutoTokenizer.from_pretrained(place, **which, trust_remote_code=runtime.trust_remote_code)
        if not (tokenizer.chat_template or is_gguf(name)):
            tokenizer.chat_template = _processor_template(name, revision)
    # Without its files, transformers makes an empty one.
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise KdpsError(f"{name} has no tokenizer files. Save the tokenizer beside the model.")
    return tokenizer


def _processor_template(name: str, revision: str | None) -> str | None:
    """The chat template that an image-text checkpoint may keep apart from its tokenizer."""
    path = optional_file(name, "chat_template.json", revision)
    return None if path is None else str(json.loads(Path(path).read_bytes())["chat_template"])


def _check_generation_config(name: str, revision: str | None) -> None:
    """Refuse an unreadable one. transformers would take it for missing, and change the sampler."""
    path = None if is_gguf(name) else optional_file(name, "generation_config.json", revision)
    if not path:
        return
    try:
        json.loads(Path(path).read_text(encoding="utf-8"))
    except ValueError as error:
        raise KdpsError(
            f"The generation_config.json of {name} can't be read: {error}. Save it as valid JSON in plain UTF-8."
        ) from error


def check_findable(name: str, runtime: Runtime) -> None:
    """Raise the error that `load_model` would, if there is no such checkpoint."""
    with explained(name, runtime):
        if is_gguf(name):
            gguf_tokens(gguf_path(name, runtime.revision))
        elif not adapter_config(name, runtime.revision):
            AutoConfig.from_pretrained(
                name, revision=runtime.revision, trust_remote_code=runtime.trust_remote_code
            )


def load_gguf_tokens(name: str, runtime: Runtime) -> list[str | None]:
    with explained(name, runtime):
        return gguf_tokens(gguf_path(name, runtime.revision))


def load_configs(name: str, runtime: Runtime) -> list[PreTrainedConfig]:
    """Load whichever it can of the configs that declare a model's stop tokens and sampler."""
    configs = []
    shared = {"revision": runtime.revision}
    with hub_or_cache(name), suppress(OSError, ValueError):
        _check_generation_config(name, runtime.revision)
        configs.append(GenerationConfig.from_pretrained(name, **shared))
    with hub_or_cache(name), suppress(OSError, ValueError):
        config = AutoConfig.from_pretrained(name, trust_remote_code=runtime.trust_remote_code, **shared)
        configs.append(config.get_text_config(decoder=True))
    return configs


def names_classifier(config: PreTrainedConfig) -> bool:
    architectures = getattr(config, "architectures", None) or ()
    return any(name.endswith("ForSequenceClassification") for name in architectures)


def check_supported(config: PreTrainedConfig) -> None:
    architecture = next(iter(config.architectures or ()), "")
    encoder = architecture.endswith("ForMaskedLM") and not getattr(config, "is_decoder", False)
    if getattr(config, "is_encoder_decoder", False) or encoder:
        kind = "an encoder" if encoder else "an encoder-decoder model"
        raise KdpsError(
            f"{config.model_type} is {kind}. Give a decoder-only language model, or a sequence classifier."
        )


def _generator_class(config: PreTrainedConfig) -> Any:
    """The auto class for text generation. Most image-text models have none for text alone."""
    kind = type(config)
    if kind not in MODEL_FOR_CAUSAL_LM_MAPPING and kind in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
        return AutoModelForImageTextToText
    return AutoModelForCausalLM


def _lay_out_by_output(model: PreTrainedModel) -> None:
    """Give GPT-2's transposed weights the order in memory that a CPU's kernel reads."""
    for layer in model.modules():
        if type(layer) is Conv1D and layer.weight.is_cpu:
            layer.weight.data = layer.weight.data.T.contiguous().T


def _widest_dtype(float32_bytes: int, device: torch.device) -> str:
    if float32_bytes <= WEIGHT_SHARE * free_bytes(device):
        return "float32"
    return "float16" if emulates_bfloat16(device) else "bfloat16"


@contextmanager
def quiet() -> Iterator[None]:
    """Silence transformers' advice on `generate` and training, which would bury our notices."""
    verbosity = logging.get_verbosity()
    bars = logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    hide_bars = bars and not sys.stderr.isatty()
    if hide_bars:
        logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if hide_bars:
            logging.enable_progress_bar()
