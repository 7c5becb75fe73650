"""The sampler that a model is deployed with, against transformers' own `generate`."""

import copy
from collections import defaultdict

import pytest
import torch
from transformers import GenerationConfig

import kdps
from gguf_file import write_gguf
from tiny import EOS, tiny_model
from vllm_stand_in import StandIn

PROMPTS = ["the cat sat on the", "yes yes no", "a hat", "x"]
QWEN = {"temperature": 0.7, "top_k": 20, "top_p": 0.8, "repetition_penalty": 1.3}


def shipping(**entries):
    model = tiny_model()
    model.generation_config.update(do_sample=True, **entries)
    return model


def generated_chances(model, tokens, start, **overrides):
    """The next token's distribution from the processors that `generate` builds, without its own top-k."""
    config = copy.deepcopy(model.generation_config)
    config.update(**{"do_sample": True, "top_k": config.top_k or 0} | overrides)
    processors = model._get_logits_processor(config, input_ids_seq_length=start, device="cpu")
    with torch.no_grad():
        return processors(torch.tensor([tokens]), model(torch.tensor([tokens])).logits[:, -1]).softmax(1)[0]


def greedy_tokens(model, tokenizer, prompt, length=12):
    start = tokenizer.encode(prompt)
    return model.generate(torch.tensor([start]), max_new_tokens=length, do_sample=False)[
        0, len(start) :
    ].tolist()


@pytest.mark.parametrize(
    ("entries", "given"),
    [
        (QWEN, {}),
        (QWEN, {"top_k": 0, "min_p": 0.2, "temperature": 1.5}),
        (
            {"min_p": 0.1, "suppress_tokens": list(range(40, 200)), "begin_suppress_tokens": [EOS, 255, 260]},
            {},
        ),
        ({"top_k": 8}, {"repetition_penalty": 0.5}),
    ],
)
def test_the_odds_are_those_of_the_generation_config(entries, given, tokenizer):
    model, start, truth = shipping(**entries), tokenizer.encode(PROMPTS[0]), defaultdict(float)
    first = generated_chances(model, start, len(start), **given)
    for a in first.nonzero()[:, 0].tolist():
        second = generated_chances(model, [*start, a], len(start), **given)
        for b in second.nonzero()[:, 0].tolist():
            tokens = [] if a == EOS else [a] if b == EOS else [a, b]
            truth[tokenizer.decode(tokens).encode().hex()] += float(first[a] * second[b])
    options = {"max_new_tokens": 2, "width": 1e-4, "answer": lambda text, row: text.encode().hex()}
    (record,) = kdps.answers(PROMPTS[:1], model, tokenizer=tokenizer, progress=False, **options, **given)
    found = {each["answer"]: each["p"] for each in record["answers"]}
    assert dict.fromkeys(truth, 0) | found == pytest.approx(truth, abs=2e-4)


def test_the_summary_says_where_each_value_came_from(tokenizer):
    def sentence(model, **options):
        return kdps.answers(["x"], model, tokenizer=tokenizer, max_new_tokens=1, **options).summary["sampler"]

    assert sentence(shipping(**QWEN), top_p=0.9) == (
        "Replies are drawn with repetition penalty 1.3, temperature 0.7, top-k 20 from generation_config.json; "
        "top-p 0.9 as given, in the order of transformers."
    )
    assert "top-p 0.95, min-p 0.05 from llama.cpp's defaults" in sentence(
        shipping(**QWEN), sampler="llama.cpp"
    )
    assert sentence(shipping(**QWEN), sampler="raw") == "Replies are drawn from the model's own distribution."
    assert "sets nothing" in sentence(tiny_model())


def test_raw_scores_ignore_the_generation_config(tokenizer):
    for function, options in [
        (kdps.measure, {"max_new_tokens": 2}),
        (kdps.answers, {"choices": "the,cat"}),
        (kdps.answers, {"max_new_tokens": 2, "sampler": "raw"}),
    ]:
        shipped, plain = (
            function(PROMPTS, model, tokenizer=tokenizer, **options)
            for model in (shipping(**QWEN), tiny_model())
        )
        assert list(shipped) == list(plain)


@pytest.mark.parametrize(
    "entries",
    [
        {"repetition_penalty": 0.3},
        {"suppress_tokens": list(range(200, 300))},
        {"eos_token_id": list(range(3, 150))},
    ],
)
def test_greedy_decoding_obeys_the_generation_config_in_every_command(entries, tokenizer):
    first, rival, options = tiny_model(), shipping(**entries), {"tokenizer": tokenizer, "max_new_tokens": 12}
    before, after = ([greedy_tokens(model, tokenizer, p) for p in PROMPTS] for model in (first, rival))
    assert before != after
    assert [record["response_tokens"] for record in kdps.trace(PROMPTS, rival, **options)] == after
    assert [record["best_tokens"] for record in kdps.flip(PROMPTS, rival, max_tries=2, **options)] == after
    raw = [record["response_tokens"] for record in kdps.trace(PROMPTS, rival, sampler="raw", **options)]
    assert raw == (after if "eos_token_id" in entries else before)  # A stop token stops under any sampler.
    for one, other, expected in (first, rival, after), (rival, first, before):
        found = kdps.diff(PROMPTS, one, {"other": other, "itself": one}, **options)
        texts = [row["rival_response"] for row in found["prompts"][: len(PROMPTS)]]
        assert all(
            tokenizer.decode(tokens).startswith(text) for tokens, text in zip(expected, texts, strict=True)
        )
        differ = sum(a != b for a, b in zip(before, after, strict=True))
        assert [each["differ"] for each in (*found["comparisons"], found["noise"])] == [differ, 0, 0]


@pytest.mark.parametrize(
    ("name", "value"), [("typical_p", 0.9), ("no_repeat_ngram_size", 3), ("num_beams", 4)]
)
def test_a_setting_that_cannot_be_followed_is_refused_by_name(name, value, tokenizer):
    options = {"tokenizer": tokenizer, "max_new_tokens": 1}
    with pytest.raises(kdps.KdpsError, match=f"sets {name}, .* --sampler raw"):
        kdps.answers(["x"], shipping(**{name: value}), **options)
    assert not kdps.answers(["x"], shipping(**{name: value}), sampler="raw", **options).failures


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"temperature": 0.6,}', "can't be read: .* line 1"),
        ('\ufeff{"temperature": 0.6}', "can't be read: .*BOM"),
        ('{"temperature": "0.6"}', "sets temperature to '0.6'"),
    ],
)
def test_a_mistyped_generation_config_is_not_taken_for_an_empty_one(content, cause, tokenizer, tmp_path):
    tiny_model().save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    (tmp_path / "generation_config.json").write_text(content, encoding="utf-8")
    with pytest.raises(kdps.KdpsError, match=f"generation_config.json .*{cause}"):
        kdps.answers(["a"], tmp_path, max_new_tokens=1, progress=False)


def test_a_run_resumes_only_under_the_same_values(tokenizer, tmp_path):
    def run(model, **options):
        return kdps.answers(["x"], model, tokenizer=tokenizer, max_new_tokens=1, out=tmp_path, **options)

    assert list(run(tiny_model(), sampler="raw")) == list(run(tiny_model()))
    for model, options, cause in [
        (shipping(**QWEN), {}, "generation config"),
        (tiny_model(), {"top_k": 5}, "--top-k 0, not 5"),
        (tiny_model(), {"sampler": "llama.cpp"}, "--sampler"),
    ]:
        with pytest.raises(kdps.KdpsError, match=cause):
            run(model, **options)


def test_a_gguf_file_has_its_own_values_or_shares_those_beside_its_tokenizer(tokenizer, tmp_path):
    model, folder = shipping(**QWEN), tmp_path / "original"
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    write_gguf(tmp_path / "plain.gguf", model, tokenizer)
    write_gguf(tmp_path / "own.gguf", model, tokenizer, sampling={"temp": 0.3})
    found = kdps.diff(PROMPTS, folder, tmp_path / "plain.gguf", max_new_tokens=12)["comparisons"][0]
    assert found["kl"]["max"] < 1e-4
    settings = kdps.answers(["x"], tmp_path / "own.gguf", sampler="llama.cpp", max_new_tokens=1).settings
    assert (settings.temperature, settings.top_k) == (0.3, 40)


def test_a_server_is_refused_what_it_cannot_follow(tokenizer, tmp_path):
    tiny_model().save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    GenerationConfig(repetition_penalty=1.1).save_pretrained(tmp_path)
    with StandIn(tiny_model(), tokenizer) as server:
        options = {"server": server.url, "max_new_tokens": 1}
        with pytest.raises(kdps.KdpsError, match=r"repetition_penalty of 1\.1 needs the logits"):
            kdps.trace(["x"], tmp_path, **options)
        with pytest.raises(kdps.KdpsError, match=r"can't draw in llama\.cpp's order"):
            kdps.answers(["x"], tmp_path, sampler="llama.cpp", **options)
        assert not kdps.trace(["x"], tmp_path, repetition_penalty=1, **options).failures
