"""Faults that tools of this kind are known for, where no module's own tests cover the whole kind."""

import pytest
import torch

import kdps
from tiny import plain_logprobs, tiny_model


def preferring(*tokens):
    """A model that gives these tokens the same highest logit after any text."""
    model = tiny_model("gpt2", tie_word_embeddings=False)
    final, head = model.transformer.ln_f, model.lm_head.weight.data
    final.weight.data.zero_()
    final.bias.data.fill_(1)
    head.zero_()
    head[list(tokens)] = 0.25
    return model


@pytest.mark.parametrize("options", [{}, {"method": "sample"}, {"batch_size": 1}])
def test_tied_tokens_with_the_same_text_stay_two_responses_in_a_fixed_order(options, measure, tokenizer):
    halves = sorted(token for token in range(len(tokenizer)) if tokenizer.decode([token]) == "\ufffd")[:3]
    for record in measure(["a", "the cat"], preferring(*halves), max_new_tokens=1, **options):
        assert (record["best"], record["runner_up"], record["gap"]) == ("\ufffd", "\ufffd", 0)
        assert [record["best_tokens"], record["runner_up_tokens"]] == [[halves[0]], [halves[1]]]


def test_a_character_in_two_tokens_is_decoded_whole(measure, tokenizer):
    halves = tokenizer.encode("é", add_special_tokens=False)
    model, start = preferring(*halves), len(tokenizer.encode("a")) - 1
    model.transformer.ln_f.weight.data.fill_(1)
    for step, token in enumerate(halves):  # Each half is preferred at its own position.
        model.transformer.wpe.weight.data[start + step, step] = 1000
        model.lm_head.weight.data[token, step] += 2
    (record,) = measure(["a"], model, max_new_tokens=2)
    assert (len(halves), record["best_tokens"], record["best"]) == (2, halves, "é")


@pytest.mark.parametrize("kind", ["llama", "bloom"])
def test_a_long_prompt_gets_logits_only_at_its_end(kind, measure, tokenizer):
    model, rows, prompt = tiny_model(kind, max_position_embeddings=4096), [], "0123456789" * 200
    model.lm_head.register_forward_hook(lambda _module, _inputs, logits: rows.append(logits[..., 0].numel()))
    (record,) = measure([prompt], model, max_new_tokens=1)
    assert max(rows) < 200
    first, second = torch.topk(plain_logprobs(model, tokenizer.encode(prompt))[-1], 2).values
    assert record["gap"] == pytest.approx(float(first - second), abs=5e-3)


@pytest.mark.parametrize(
    "command", ["measure", "measure --method sample", "trace", "converge -k 20 --repeats 1"]
)
def test_every_command_counts_failed_prompts_and_exits_with_1(command, cli, model_folder, tmp_path):
    (tmp_path / "p.jsonl").write_text('"fine"\n""\n')
    flags = ("--model", model_folder, "--max-new-tokens", 2, "--out", tmp_path / "out")
    code, output, errors = cli(*command.split(), tmp_path / "p.jsonl", *flags)
    assert (code, any(count in output + errors for count in ("1 failed", "1 of 2"))) == (1, True), (
        output + errors
    )


def test_opening_a_run_unpickles_nothing(measure, tmp_path, monkeypatch):
    run = measure(["a", "b", "c"], out=tmp_path / "run")
    kdps.map(run, projection="pca")
    assert {path.suffix for path in run.path.rglob("[!.]*.*")} == {".json", ".parquet", ".html"}
    for name in "pickle.load", "pickle.loads", "pickle.Unpickler", "torch.load", "numpy.load":
        monkeypatch.setattr(name, pytest.fail)
    kdps.export(run.path, tmp_path / "run.csv")
    assert kdps.compare([run.path, run.path])["comparisons"][0]["paired"] == 3
