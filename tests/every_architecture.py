"""Tiny random models of every architecture in transformers, and the path that kdps takes on each.

A model is made by shrinking its default configuration. Run as a script, this prints architectures.csv.
"""

import dataclasses
import tempfile

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText
from transformers.models.auto.modeling_auto import (
    MODEL_FOR_CAUSAL_LM_MAPPING_NAMES,
    MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES,
)

import kdps
from tiny import BOS, EOS, VOCABULARY, plain_logprobs, plain_score, tiny_tokenizer

KINDS = sorted({*MODEL_FOR_CAUSAL_LM_MAPPING_NAMES, *MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES})
MOST_PARAMETERS = 20_000_000
LAYERS = 4
WINDOW = 40  # Longer than the text that kdps checks a model on, so that only a long prompt shows it.
PROMPTS = ["abcdefghijk" * 5, "abcdefghijk" * 4 + "zzq", "the cat", "x"]
TREE, FORKED, PLAIN, REFUSED, UNBUILT = "Tree", "Forked", "Plain", "Refused", "Untested"

_SIZES = {
    VOCABULARY: "vocab_size vocab_size_per_layer_input unpadded_vocab_size",
    128: "max_position_embeddings n_positions max_seq_len context_length max_target_positions",
    64: "mamba_d_ssm",
    WINDOW: """sliding_window sliding_window_size window_size attention_window_size attention_chunk_size index_topk
        keep_window_size local_attention log_scaling_n_floor floor_scale""",
    32: """hidden_size n_embd d_model emb_dim embed_dim embedding_dim embedding_size word_embed_proj_dim lru_width
        out_hidden_size text_hidden_size attention_hidden_size intermediate_size
        moe_intermediate_size shared_intermediate_size
        shared_expert_intermediate_size shared_experts_intermediate_size moe_shared_expert_intermediate_size
        intermediate_size_mlp dense_intermediate_size first_dense_intermediate_size mlp_only_intermediate_size
        ffn_hidden_size expert_ffn_hidden_size ffn_dim decoder_ffn_dim encoder_ffn_dim dff d_inner dim_ff
        input_embedding_size output_embedding_size mlp_dim projection_dim image_size ple_embed_dim
        ngram_vocab_size_base pronunciation_embed_dim shape_embed_dim""",
    16: """kv_lora_rank q_lora_rank o_lora_rank mamba_d_head mamba_head_dim mamba_headdim chunk_size mamba_chunk_size
        router_hidden_size hc_lowrank""",
    8: """head_dim swa_head_dim global_head_dim qk_rope_head_dim qk_nope_head_dim v_head_dim d_head dim_head kv_channels
        index_head_dim indexer_head_dim linear_head_dim linear_key_head_dim linear_value_head_dim
        hidden_size_per_layer_input state_size ssm_state_size mamba_d_state adapter_rank""",
    LAYERS: "num_hidden_layers n_layer n_layers num_layers decoder_layers encoder_layers num_blocks depth",
    2: "num_experts_per_tok num_experts_per_token moe_k moe_topk zero_expert_num n_shared_experts attn_layer_period",
    1: "n_group topk_group n_groups mamba_n_groups num_expert_group attn_layer_offset first_k_dense_replace",
    0: "num_kv_shared_layers num_nextn_predict_layers",
}
_FOURS = """num_attention_heads num_key_value_heads n_head n_heads num_heads num_kv_heads attention_heads rotary_dim
    decoder_attention_heads encoder_attention_heads swa_num_attention_heads swa_num_key_value_heads index_n_heads
    linear_num_heads linear_num_key_heads linear_num_value_heads mamba_n_heads mamba_num_heads num_experts
    num_local_experts n_routed_experts moe_num_experts"""
SIZES = {name: size for size, names in [*_SIZES.items(), (4, _FOURS)] for name in names.split()}
_NEEDED = (
    "num_key_value_heads",
    "head_dim",
    "num_experts_per_tok",
    "n_routed_experts",
    "log_scaling_n_floor",
)
_SECTIONED = (
    "qwen2_vl",
    "qwen2_5_",
    "glm4v",
    "glm_ocr",
    "paddleocr",
    "hunyuan_vl",
)  # Their RoPE has three axes.

# What the sizes above can't give.
CHANGES = {
    "bamba": {"attn_layer_indices": [1]},
    "dots1": {"n_shared_experts": 1},
    "falcon": {"alibi": True},
    "gpt_neo": {"attention_types": [[["global", "local"], 2]]},
    "granitemoehybrid": {"layer_types": ["mamba", "attention"] * 2},
    "lfm2": {"layer_types": ["conv", "full_attention"] * 2},
    "lfm2_moe": {"layer_types": ["conv", "full_attention"] * 2},
    "mamba2": {"head_dim": 16},
    "mimo_v2_flash": {"num_key_value_heads": 2, "head_dim": 24},
    "qwen2_5_omni_thinker": {"vision_start_token_id": 151652},
    "qwen3_omni_moe_thinker": {"vision_start_token_id": 151652},
    "zamba": {"attention_hidden_size": 64, "attention_head_dim": 16},
    "zaya": {"num_experts_per_tok": 1},
}


def path_of(kind, tokenizer):
    """The path that a saved checkpoint takes, once its scores are seen to be those of plain forward passes."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            built = tiny_architecture(kind)
            built.save_pretrained(folder)
            model = type(built).from_pretrained(folder)
            plain_logprobs(model, tokenizer.encode(PROMPTS[0]))
        except Exception:  # It needs other sizes, another library or an image.
            return UNBUILT
        try:
            opened = kdps.open(folder, tokenizer=tokenizer)
        except kdps.KdpsError:
            return REFUSED
        for record in kdps.measure(PROMPTS, opened, max_new_tokens=3, budget=20, progress=False):
            for response in "best", "runner_up":
                expected = plain_score(
                    model, tokenizer.encode(record["prompt"]), record[f"{response}_tokens"]
                )
                assert abs(record[f"{response}_logprob"] - expected) < 5e-4, kind
    findings = opened._checked.findings
    return PLAIN if not findings.reach else FORKED if findings.forking else TREE


def tiny_architecture(kind):
    """The model, in the class that its checkpoints are saved from. Raises whatever transformers does."""
    config = _shrunk(AutoConfig.for_model(kind), CHANGES.get(kind, {}))
    reads_images = kind in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES
    auto = AutoModelForImageTextToText if reads_images else AutoModelForCausalLM
    with torch.device("meta"):
        if auto.from_config(config).num_parameters() > MOST_PARAMETERS:
            raise ValueError("It stays large.")
    torch.manual_seed(0)
    model = auto.from_config(config, dtype=torch.float32).eval()
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.ndim > 1:
                parameter.normal_(std=0.15)
    return model


def _shrunk(config, changes):
    """A configuration of the same class. A list with an entry for each layer keeps its different entries."""
    values = {}
    layers = getattr(config, "num_hidden_layers", None)
    for field in dataclasses.fields(config):
        name, value = field.name, vars(config).get(field.name)
        if hasattr(value, "sub_configs"):
            values[name] = _shrunk(value, {})
        elif isinstance(value, list | tuple) and len(value) == layers:
            kinds = list(dict.fromkeys(value))
            values[name] = [SIZES.get(name, each) for each in (kinds * LAYERS)[:LAYERS]]
        elif name in SIZES and (isinstance(value, int) or name in _NEEDED):
            values[name] = SIZES[name]
        elif name == "rope_parameters" and value:
            has_sections = "mrope_section" in value or config.model_type.startswith(_SECTIONED)
            values[name] = (
                value | {"mrope_section": [2, 1, 1], "partial_rotary_factor": 1.0} if has_sections else value
            )
    values |= {"bos_token_id": BOS, "eos_token_id": EOS, "pad_token_id": EOS, "is_decoder": True}
    return type(config)(**{**values, **changes})


if __name__ == "__main__":
    shared = tiny_tokenizer()
    print("model_type,path", *(f"{each},{path_of(each, shared)}" for each in sorted(KINDS)), sep="\n")
