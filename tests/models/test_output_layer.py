import pytest
import torch

from kdps.models.scoring.layer import OutputLayer


def shifted(tensor):
    """A copy that begins within a cache line, as one that is mapped from a file may."""
    return torch.cat([torch.zeros(2), tensor.flatten()])[2:].view_as(tensor)


@pytest.mark.parametrize("rows", [1, 3])
def test_a_kept_layer_gives_the_same_bits_wherever_it_lies_in_memory(rows):
    torch.manual_seed(0)
    weight, states, cpu = torch.randn(297, 32), torch.randn(rows, 32), torch.device("cpu")
    live = OutputLayer.fitted(weight, None, OutputLayer.probe(297, cpu))
    kept = OutputLayer.from_tensors(live.tensors() | {"weight": shifted(weight)}, cpu)
    assert kept.logprobs(shifted(states)).equal(live.logprobs(states))
    assert torch.allclose(live.logprobs(states), (states @ weight.T).log_softmax(dim=1), atol=1e-5)
