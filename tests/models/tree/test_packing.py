import pytest
import torch

from kdps.models.local.sizing import choose_sizes
from kdps.models.tree import packing
from kdps.models.tree.fusing import fused
from kdps.models.tree.network import Network
from kdps.options.groups import Runtime
from tiny import tiny_model

pytestmark = pytest.mark.skipif(
    not torch.backends.mkl.is_available(), reason="weights are packed only on x86"
)
WIDE = {
    "llama": {"hidden_size": 256, "intermediate_size": 320, "attention_bias": True, "vocab_size": 2500},
    "qwen3": {"hidden_size": 256, "intermediate_size": 320, "vocab_size": 2500},
    "gemma2": {"hidden_size": 256, "intermediate_size": 320, "vocab_size": 2500},
    "gpt2": {"n_embd": 256, "vocab_size": 2500},
}


@pytest.mark.parametrize("intel", [True, False])
@pytest.mark.parametrize("kind", WIDE)
def test_packed_weights_give_the_models_own_logits_and_leave_it_unchanged(kind, intel, monkeypatch):
    monkeypatch.setattr(packing, "_is_intel", lambda: intel)
    model = tiny_model(kind, **WIDE[kind])
    for parameter in model.parameters():
        parameter.data.normal_(std=0.1)
    network = Network(model)
    network.pack()
    for shape in (1, 1), (1, 2), (3, 5), (9, 70):
        tokens = torch.randint(300, shape)
        torch.testing.assert_close(
            network.plain(tokens, last=shape[1])[0], model(tokens).logits, atol=1e-4, rtol=0
        )
    assert not any("forward" in vars(module) for module in model.modules())

    before = network.plain(tokens)[0].clone()
    model.get_output_embeddings().weight = torch.nn.Parameter(torch.zeros(2500, 256))
    for layer in model.modules():
        if packing.packable_weight(layer) is not None:
            layer.weight = torch.nn.Parameter(torch.zeros_like(layer.weight))
    torch.testing.assert_close(network.plain(tokens)[0], before)  # So it was the copies that ran.


def test_packed_weights_come_out_of_the_memory_limit():
    network = Network(tiny_model(**WIDE["llama"]))
    weights = network.packed_bytes
    assert weights > 1e6
    for limit, packs in (1.9 * weights, False), (2.1 * weights, True):
        sizes = choose_sizes(network, Runtime(memory=limit / 1e9), 100, packed_bytes=weights)
        assert sizes.packs == packs
        assert sizes.slots * 100 + packs * weights == pytest.approx(limit, abs=101)


def test_only_llamas_own_code_is_fused_and_never_past_a_hook():
    def kinds(model):
        return {type(module).__name__ for module in model.modules() if fused(module)}

    assert kinds(tiny_model("qwen2")) == {"Qwen2MLP", "Qwen2RMSNorm"}
    assert kinds(tiny_model("gemma2")) == kinds(tiny_model().to(torch.bfloat16)) == set()
    steered = tiny_model(num_hidden_layers=1)
    steered.model.layers[0].mlp.act_fn.register_forward_hook(lambda _module, _inputs, output: 2 * output)
    assert kinds(steered) == {"LlamaRMSNorm"}
