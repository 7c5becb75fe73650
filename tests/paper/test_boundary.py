import json
from itertools import pairwise

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import kdps
from kdps.paper.boundary.mixture import align
from kdps.store.parts import list_parts
from tiny import EOS, tiny_model
from toy import every_response


@pytest.fixture
def boundary(tokenizer, tmp_path):
    defaults = {"out": tmp_path / "b", "tokenizer": tokenizer, "progress": False}
    return lambda prompts, model=None, **options: kdps.boundary(
        prompts, model or tiny_model(), **(defaults | options)
    )


@pytest.mark.parametrize("kind", ["llama", "gemma2", "gpt2", "bloom"])
def test_at_each_crossing_the_two_answers_tie_in_a_plain_forward_pass(kind, boundary, tokenizer):
    model = tiny_model(kind)
    embed, before = model.get_input_embeddings(), dict(vars(model.get_input_embeddings()))
    a, b = (embed(torch.tensor(tokenizer.encode(prompt))).detach() for prompt in ("1x2", "1y3"))
    crossings = boundary(["1x2", "1y3"], model, resolution=9)["crossings"]
    assert vars(embed).keys() == before.keys()
    assert crossings
    assert all(first["after"] == second["before"] for first, second in pairwise(crossings))
    for crossing in crossings[:2]:

        @torch.no_grad()
        def logprobs(tokens, t=crossing["t"]):
            inputs = torch.cat([torch.lerp(a, b, t), embed(torch.tensor(tokens, dtype=torch.long))])
            return model(inputs_embeds=inputs[None]).logits[0, -1].log_softmax(0).tolist()

        (first, one), (second, other), *_ = every_response(logprobs, 2, lambda t: t[-1] == EOS)
        assert {tokenizer.decode(one), tokenizer.decode(other)} == {crossing["before"], crossing["after"]}
        assert max(first - second, crossing["gap"]) < 1.1e-3


@pytest.mark.parametrize("kind", ["llama", "gpt2"])
def test_prompts_of_unequal_length_are_themselves_at_the_ends_and_joined_without_a_jump(
    kind, boundary, measure
):
    prompts = ["1x2", "1abcd2"]
    found, alone = (
        boundary(prompts, tiny_model(kind), resolution=17),
        measure(prompts, tiny_model(kind), max_new_tokens=2),
    )
    assert found["alignment"] == "faded"
    assert [anchor["best"] for anchor in found["anchors"]] == [record["best"] for record in alone]
    assert [anchor["gap"] for anchor in found["anchors"]] == pytest.approx(
        [r["gap"] for r in alone], abs=1e-4
    )
    assert found["crossings"]
    assert all(crossing["proven"] and crossing["gap"] < 1e-3 for crossing in found["crossings"])


def test_a_model_that_cannot_fade_gets_padding_and_a_notice(boundary, capsys):
    assert (
        boundary(["1x2", "1abcd2"], tiny_model("bloom"), resolution=3, max_new_tokens=1)["alignment"]
        == "padded"
    )
    assert "can't fade" in capsys.readouterr().err


@given(st.lists(st.integers(0, 3), min_size=2, max_size=9), st.data())
def test_alignment_finds_a_subsequence(longest, data):
    kept = [True, *(data.draw(st.booleans()) for _ in longest[2:]), True]
    tokens = tuple(np.array(longest)[kept].tolist())
    taken = align(tokens, tuple(longest))
    assert (tuple(np.array(longest)[taken].tolist()), taken[0], taken[-1]) == (tokens, True, True)


def test_a_model_without_layers_has_the_straight_border_that_its_weights_give(boundary, tokenizer):
    """Its logits are linear in the last embedding, up to a positive factor."""
    model = tiny_model()
    for layer in model.model.layers:
        layer.self_attn.o_proj.weight.data.zero_()
        layer.mlp.down_proj.weight.data.zero_()
    words = [token[1:] for token in sorted(tokenizer.get_vocab()) if token[0] == "Ġ" and token[1:].isalpha()][
        :2
    ]
    ids = [
        token
        for text in ("x", "y", "z", " " + words[0], " " + words[1])
        for token in tokenizer.encode(text)[1:]
    ]
    a, b, c = model.get_input_embeddings().weight.data[ids[:3]]
    normal = (b - a) + 0.4 * (c - a)
    middle = (a + b + c) / 3
    normal -= (normal @ middle) / (middle @ middle) * middle
    model.lm_head.weight.data[ids[3]] = model.lm_head.weight.data[ids[4]] + normal
    found = boundary(["x", "y", "z"], model, choices=words, resolution=33)

    plane = torch.linalg.qr(torch.stack([b - a, c - a], dim=1)).Q
    distances = [
        float((corner @ normal).abs() / (normal @ plane).norm() / (b - a).norm()) for corner in (a, b, c)
    ]
    assert (found["regions"], found["curvature"]) == (2, pytest.approx(0, abs=0.02))
    assert [anchor["distance"] for anchor in found["anchors"]] == pytest.approx(distances, abs=2e-3)


def test_the_word_walk_gives_real_neighbours_with_different_answers(boundary, measure):
    edits = boundary(["the cat sat", "one other cat ran in"], resolution=2, max_new_tokens=1)["edits"]
    assert edits
    for edit in edits:
        records = measure([edit["before_prompt"], edit["after_prompt"]], max_new_tokens=1)
        assert [record["best"] for record in records] == [edit["before"], edit["after"]]


@pytest.mark.parametrize(
    "slots", [{"n": "1:6"}, {"n": "1:3", "pet": ["cat", "$x$"]}, {"n": "1:3", "pet": "0:0.2"}]
)
def test_a_template_is_measured_on_its_real_prompts(slots, boundary, measure):
    found = boundary("{n} and {pet}", slots=slots)
    assert found["evaluations"] == found["grid"] >= 6
    records = measure([anchor["prompt"] for anchor in found["anchors"]], max_new_tokens=2)
    assert [anchor["best"] for anchor in found["anchors"]] == [record["best"] for record in records]
    assert records[0]["prompt"] in ("1 and {pet}", "1 and cat", "1 and 0.0")


def test_the_command_resumes_redraws_and_proves_more_with_a_larger_budget(cli, model_folder, tmp_path):
    out = tmp_path / "b"
    command = "boundary", "x", "y", "z", "--model", model_folder, "--out", out, "--resolution", 5, "--json"
    code, printed, _ = cli(*command, "--budget", 2)
    assert (code, json.loads(printed)["unproven"] > 0) == (0, True)
    printed, parts = cli(*command)[1], list_parts(out / "points")
    assert json.loads(printed)["unproven"] == 0
    assert (cli(*command, "--epsilon", 2)[1], list_parts(out / "points")) == (printed, parts)
    assert cli("map", out, "--out", tmp_path / "again", "--format", "svg")[0] == 0
    assert {path.name for path in (tmp_path / "again").glob("[!.]*")} == {"boundary.svg", "report.html"}
    assert "--max-new-tokens 2, not 1" in cli(*command, "--max-new-tokens", 1)[2]
    assert "other prompts" in cli("boundary", "w", *command[2:])[2]


@pytest.mark.parametrize(
    ("prompts", "options", "message"),
    [
        (["a", "a"], {}, "the same to the model"),
        (["a", ""], {}, "none empty"),
        (["a", "z" * 200], {}, "Prompt B: .*context"),
        (["a", "b", "c", "d"], {}, "two or three prompts"),
        (["a", "b"], {"resolution": 10**6}, "--resolution"),
        (["a", "b"], {"slots": {"n": "1:2"}}, "--slot fills one template"),
        (["a"], {}, "needs one or two slots"),
        (["a"], {"slots": {"n": "1:2"}}, "has no {n}"),
        (["{n}"], {"slots": {"n": "2:1"}}, "must rise"),
        (["{n}"], {"slots": {"n": "cat"}}, "needs a range"),
        (["{n}"], {"slots": {"n": "0:999999999:1"}}, "the limit is"),
    ],
)
def test_bad_requests_get_a_reason(prompts, options, message, boundary):
    with pytest.raises(kdps.KdpsError, match=message):
        boundary(prompts, **options)
