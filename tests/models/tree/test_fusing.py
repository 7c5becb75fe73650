import pytest
import torch

from kdps.models.cpu import products
from kdps.models.tree.fusing import stand_ins
from kdps.models.tree.network import Network
from tiny import WIDE, wide_model

pytestmark = pytest.mark.skipif(not products.IS_FAST, reason="the products' kernel serves only on x86")


def replaced(model):
    found = stand_ins(list(model.modules()), rounds=False)
    return {type(owner).__name__ if name == "forward" else name for owner, name, _ in found}


@pytest.mark.parametrize("kind", WIDE)
def test_the_stand_ins_give_the_models_own_logits_and_leave_it_unchanged(kind):
    model = wide_model(kind)
    assert "Linear" in replaced(model)
    network = Network(model)
    for shape in (1, 1), (1, 2), (3, 5), (9, 70):
        tokens = torch.randint(300, shape)
        torch.testing.assert_close(
            network.plain(tokens, shape[1])[0], model(tokens).logits, atol=1e-4, rtol=0
        )
    assert not any("forward" in vars(module) for module in model.modules())


def test_a_model_in_bfloat16_is_as_near_to_float32_as_its_own_code():
    model = wide_model().bfloat16()
    tokens = torch.randint(300, (3, 20))
    own = model(tokens).logits
    ours = Network(model).plain(tokens, 20)[0]
    exact = model.float()(tokens).logits
    assert 0 < (ours - exact).abs().mean() < 1.1 * (own - exact).abs().mean()


def test_only_llamas_own_code_is_fused_and_never_past_a_hook():
    rope = "apply_rotary_pos_emb"
    assert replaced(wide_model("qwen3")) == {"Linear", "Qwen3MLP", "Qwen3RMSNorm", rope}
    assert replaced(wide_model("gemma2")) == {"Linear", rope}
    assert rope not in replaced(wide_model("cohere"))  # It pairs neighbouring entries.
    steered = wide_model(num_hidden_layers=1)
    steered.model.layers[0].mlp.act_fn.register_forward_hook(lambda _module, _inputs, output: 2 * output)
    assert replaced(steered) == {"Linear", "LlamaRMSNorm", rope}
