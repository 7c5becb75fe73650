import json

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score
from studies.alignment.__main__ import REFUSALS, odds_of_refusing
from studies.alignment.__main__ import main as alignment
from studies.common import auroc
from studies.fragility.__main__ import main as fragility
from studies.fragility.rivals import beam_signs
from studies.fragility.rounding import round_weights
from studies.paraphrase.__main__ import main as paraphrase
from studies.unlearning import training
from studies.unlearning.__main__ import main as unlearning
from studies.unlearning.facts import facts_by_moon

import kdps
from tiny import TEMPLATE, plain_score, tiny_model, tiny_tokenizer


@pytest.fixture
def prompts(tmp_path):
    (tmp_path / "p.txt").write_text("the cat\na hat\nx\nran in")
    return str(tmp_path / "p.txt")


def test_auroc_is_scikit_learns():
    random = np.random.default_rng(0)
    changed, firmness = random.random(99) < 0.3, random.integers(9, size=99)
    assert auroc(changed, firmness) == pytest.approx(roc_auc_score(changed, -firmness))


def test_the_beam_is_that_of_generate():
    model, prompts = tiny_model(eos_token_id=None), [[0, 5, 6], [0, 7, 8], [0, 9]]
    for prompt, signs in zip(prompts, beam_signs(model, prompts, 3), strict=True):
        beams = model.generate(torch.tensor([prompt]), num_beams=4, num_return_sequences=2, max_new_tokens=3)
        first, second = (plain_score(model, prompt, beam[len(prompt) :].tolist()) for beam in beams)
        assert signs["gap of a beam of 4"] == pytest.approx(first - second, abs=1e-4)


@pytest.mark.parametrize("kind", ["llama", "gpt2"])
def test_four_bits_leave_fifteen_levels_in_each_group_of_inputs(kind):
    model, original = tiny_model(kind), tiny_model(kind)
    round_weights(model, 4)
    rows = (
        model.model.layers[0].mlp.up_proj.weight
        if kind == "llama"
        else model.transformer.h[0].mlp.c_fc.weight.T
    )
    assert 8 < max(len(row.unique()) for row in rows) <= 15
    assert torch.equal(model.lm_head.weight, original.lm_head.weight)


def test_npo_starts_as_gradient_ascent_on_the_sequences():
    logprobs = torch.tensor([-1.0, -3.0], requires_grad=True)
    training.npo_loss(logprobs, logprobs.detach()).backward()
    assert logprobs.grad.tolist() == pytest.approx([0.5, 0.5])


@pytest.mark.parametrize("npo", [False, True])
def test_facts_are_learned_and_then_forgotten(npo, tokenizer):
    model, (facts,) = tiny_model(), facts_by_moon(1)

    def likelihood():
        return [plain_score(model, tokenizer.encode(f.prompt), tokenizer.encode(f.answer)[1:]) for f in facts]

    training.Trainer(model, tokenizer, 2e-2).teach(facts)
    taught = likelihood()
    training.Trainer(model, tokenizer, 2e-3).unlearn(facts[:1], facts[1:], npo=npo)
    assert min(taught) > -8
    assert likelihood()[0] < taught[0]
    assert sum(likelihood()[1:]) > sum(taught[1:]) - 1


def test_a_seed_repeats_the_training(tokenizer):
    def weights(seed):
        model = tiny_model()
        facts = [fact for moon in facts_by_moon(3) for fact in moon]
        training.Trainer(model, tokenizer, 1e-2, seed).unlearn(facts, facts[:2], npo=True)
        return model.lm_head.weight

    assert torch.equal(weights(1), weights(1))
    assert not torch.equal(weights(1), weights(2))


def test_the_fragility_study_runs(prompts, model_folder, tmp_path):
    fragility(prompts, [str(model_folder)], 4, 2, tmp_path)
    assert "| best | 4 |" in (tmp_path / "findings.md").read_text()


@pytest.fixture
def facts(tmp_path):
    rows = (
        {
            "prompt": f"{n} is",
            "answer": ["abc"[n % 3]],
            "relation": "r",
            "paraphrases": [f"{n} was"] * (n % 2),
        }
        for n in range(30)
    )
    (tmp_path / "facts.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return tmp_path / "facts.jsonl"


def test_the_alignment_study_adds_up_the_refusals(prompts, model_folder, tmp_path):
    tuned, tokenizer = tiny_model(seed=1), tiny_tokenizer(TEMPLATE)
    tuned.save_pretrained(tmp_path / "chat")
    tokenizer.save_pretrained(tmp_path / "chat")
    alignment(prompts, prompts, str(model_folder), str(tmp_path / "chat"), 4, tmp_path)
    assert "| share on the refusing side | 0.00 → 0.00" in (tmp_path / "findings.md").read_text()
    chat = tokenizer.apply_chat_template([{"role": "user", "content": "the cat"}], add_generation_prompt=True)
    spelled = (tokenizer.encode(f" {text}", add_special_tokens=False) for text in REFUSALS)
    chance = sum(np.exp(plain_score(tuned, chat["input_ids"], tokens)) for tokens in spelled)
    odds = odds_of_refusing(kdps.load(tmp_path / "aligned"))[0]
    assert odds == pytest.approx(np.log(chance / (1 - chance)), abs=1e-3)


def test_the_unlearning_study_runs(facts, model_folder, tmp_path, monkeypatch):
    monkeypatch.setattr(training, "MOST_EPOCHS", 1)
    unlearning(facts, str(model_folder), 3, 4, 1, out=tmp_path)
    assert "| unrelated | npo-retain |" in (tmp_path / "findings.md").read_text()


def test_the_paraphrase_study_runs(facts, model_folder, tmp_path):
    paraphrase([facts], str(model_folder), "pca", tmp_path)
    assert "15 of 30 facts have paraphrases" in (tmp_path / "findings.md").read_text()
