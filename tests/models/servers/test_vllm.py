import copy
import email.utils
import socket
import time

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare
from transformers import BertConfig, BertModel

import kdps
from kdps.models.interface import Sampler
from kdps.models.servers import connection
from kdps.models.servers.rounding import logit_step
from tiny import plain_logprobs, plain_score, tiny_model, tiny_tokenizer
from toy import sampler_distribution
from vllm_stand_in import StandIn

PROMPTS = ["the cat", "a hat", "one more thing", "yes or no", "x", "ran in"]


@pytest.fixture
def server(tokenizer):
    with StandIn(tiny_model(), tokenizer) as server:
        yield server


@pytest.fixture
def served(model_folder):
    def run(server, prompts=PROMPTS, command=kdps.measure, **options):
        defaults = {"max_new_tokens": 2, "progress": False, "batch_size": 4}
        return command(prompts, model_folder, server=server.url, **defaults | options)

    return run


@pytest.fixture
def pauses(monkeypatch):
    taken = []
    monkeypatch.setattr(connection, "time", type("Clock", (), {"sleep": taken.append, "time": time.time}))
    return taken


def pairs(run):
    return [(record["best_tokens"], record["runner_up_tokens"]) for record in run]


def test_exact_search_finds_what_the_local_engine_does(server, served, measure):
    server.max_logprobs = 300
    found, local = served(server), measure(PROMPTS, max_new_tokens=2)
    assert pairs(found) == pairs(local)
    assert [(r["status"], r["gap"]) for r in found] == [
        ("exact", pytest.approx(r["gap"], abs=1e-4)) for r in local
    ]
    assert (found.manifest.model, found.manifest.server) == ("served", "vLLM")


@pytest.mark.parametrize("entries", [2, 4])
def test_what_a_short_table_leaves_out_enters_the_certificate(entries, server, served, measure, capsys):
    server.max_logprobs, prompts = entries, [f"the cat {n}" for n in range(20)]
    found = served(server, prompts, max_new_tokens=3)
    for record, truth in zip(found, measure(prompts), strict=True):
        assert record["gap_low"] - 1e-4 <= truth["gap"] <= record["gap_high"] + 1e-4
        assert record["status"] == "bounded" or pairs([record]) == pairs([truth])
    kdps.show(found)
    assert "--max-logprobs" in capsys.readouterr().out


def test_draws_are_the_servers_own_and_follow_the_sampler(server, served, tokenizer):
    options = {"temperature": 1.5, "top_k": 30, "top_p": 0.9}
    logprobs = plain_logprobs(tiny_model(), tokenizer.encode("x"))[-1].numpy()
    chances = sampler_distribution(logprobs, Sampler(**options))
    expected = {}
    for token in np.flatnonzero(chances):
        key = tokenizer.decode([token])
        expected[key] = expected.get(key, 0) + 1500 * chances[token]
    (record,) = served(
        server,
        ["x"],
        method="sample",
        k=1500,
        max_new_tokens=1,
        all_samples=True,
        answer="(?s).*",
        **options,
    )
    counts = {each["key"]: 1500 * each["share"] for each in record["key_shares"]}
    assert chisquare([counts.get(key, 0) for key in expected], list(expected.values())).pvalue > 0.001
    assert record["best_logprob"] == pytest.approx(logprobs.max(), abs=1e-5)
    assert len({seed for _, seed in server.seeds} - {None, 0, 1, 2}) == 1500  # Those three are the check's.


def test_sampled_results_are_raw_certified_and_unchanged_by_pruning(server, served, measure, tokenizer):
    server.max_logprobs, options = 2, {"method": "sample", "k": 30, "temperature": 2.0}
    found, model = served(server, **options), tiny_model()
    assert pairs(found) == pairs(served(server, all_samples=True, **options))
    for record, truth in zip(found, measure(PROMPTS, max_new_tokens=2), strict=True):
        score = plain_score(model, tokenizer.encode(record["prompt"]), record["runner_up_tokens"])
        assert record["runner_up_logprob"] == pytest.approx(score, abs=1e-4)
        assert record["gap_low"] - 1e-4 <= truth["gap"] <= record["gap_high"] + 1e-4


def test_choices_traces_and_templates_work(server, served, measure, tokenizer, tmp_path):
    choices = {"choices": "yes,no,the cat"}
    assert [r["gap"] for r in served(server, **choices)] == pytest.approx(
        [r["gap"] for r in measure(PROMPTS, **choices)], abs=1e-4
    )
    (local,) = kdps.trace(["x"], tiny_model(), tokenizer=tokenizer, max_new_tokens=6, progress=False)
    assert served(server, ["x"], kdps.trace, max_new_tokens=6)[0]["response"] == local["response"]
    found = served(server, "the {n}", kdps.boundary, slots={"n": "cat,hat,mat"}, out=tmp_path, **choices)
    assert found["failed"] == 0


def test_a_prompt_too_long_for_the_server_is_an_error_record(server, served):
    run = served(server, ["z" * 124, "z" * 125], choices="q,j")
    assert [record["status"] for record in run] == ["exact", "error"]


@pytest.mark.parametrize(
    ("setting", "value", "cause"),
    [
        ("mode", "processed_logprobs", "processed"),
        ("mode", "raw_logits", "logits"),
        ("mode", "low_logits", "logits"),
        ("mode", None, "no log-probabilities"),
        ("max_logprobs", 0, "no log-probabilities"),
    ],
)
def test_the_probe_refuses_scores_that_are_not_raw(setting, value, cause, server, served):
    setattr(server, setting, value)
    with pytest.raises(kdps.KdpsError, match=f"{cause}.*--logprobs-mode raw_logprobs"):
        served(server)


@given(
    st.sampled_from([(torch.bfloat16, 8), (torch.float16, 11), (torch.float32, None)]),
    st.sampled_from([-110, 3, 12, 18, 28, 40]),
    st.integers(0, 999),
)
def test_the_step_of_16_bit_logits_is_that_at_the_top(kind, top, seed):
    """A table's tail has smaller logits, and so finer steps."""
    (dtype, bits), random = kind, torch.Generator().manual_seed(seed)
    spread = 14 * torch.rand(8, 20, generator=random).sort().values
    logits = (top + 1 - spread).to(dtype)
    found = logit_step([dict(enumerate(row.tolist())) for row in logits.float().log_softmax(1)])
    if bits is None:
        assert found is None
    else:
        step = 2.0 ** (int(max(logits[:, 0].abs().max(), 16)).bit_length() - bits)
        assert step <= found[1] <= 2 * step


def test_gaps_from_bfloat16_logits_are_within_the_tolerance_and_the_cure_is_named(
    server, served, measure, capsys
):
    server.dtype, server.offset = torch.bfloat16, 10.0
    found, exact = served(server, max_new_tokens=1), measure(PROMPTS, max_new_tokens=1)
    assert [r["gap"] for r in found] == pytest.approx([r["gap"] for r in exact], abs=found.manifest.tolerance)
    assert (found.manifest.tolerance, "head_dtype" in capsys.readouterr().err) == (0.25, True)


@pytest.mark.parametrize("options", [{}, {"choices": "q,j"}, {"method": "sample", "k": 5}])
def test_nan_logits_fail_only_their_prompt(options, server, served, tokenizer):
    server.model.get_input_embeddings().weight.data[tokenizer.encode("~")[-1]] = torch.nan
    records = list(served(server, ["a cat", "a ~ cat", "a hat", "x"], max_new_tokens=1, **options))
    assert [record["error"] is None for record in records] == [True, False, True, True]
    assert "NaN logits for this prompt. Start the server with" in records[1]["error"]


@pytest.mark.parametrize("knows_token_ids", [True, False])
def test_nodes_share_requests_and_given_tokens_keep_the_prefix_cache(
    knows_token_ids, server, model_folder, measure
):
    server.knows_token_ids, prompts = knows_token_ids, [f"the cat {n}" for n in range(40)]
    opened = kdps.open(model_folder, server=server.url)
    server.requests.clear()
    kdps.measure(prompts, opened, max_new_tokens=1, progress=False)
    assert len(server.requests) == 1

    found = kdps.measure(prompts, opened, choices="q,j,zz", progress=False)
    for record, local in zip(found, measure(prompts, choices="q,j,zz"), strict=True):
        assert record["choice_logprobs"] == pytest.approx(local["choice_logprobs"], abs=1e-4)
    assert any(request.get("echo") for request in server.requests) != knows_token_ids
    assert len(server.requests) <= 3 or not knows_token_ids


@pytest.mark.parametrize("options", [{"temperature": 0.7}, {}, {"stop": "t"}])
def test_a_draw_is_a_whole_reply_and_no_watermark_repeats_it(options, server, served, model_folder):
    options = {"answer": "contains:e", "max_new_tokens": 6, "progress": False} | options
    (local,) = kdps.answers(["the cat"], model_folder, width=0.05, **options)
    server.watermark = "optional"
    (record,) = served(server, ["the cat"], kdps.answers, width=0.15, batch_size=None, **options)
    truth = {each["answer"]: each for each in local["answers"]}
    for each in record["answers"]:
        assert each["low"] <= truth[each["answer"]]["high"]
        assert each["high"] >= truth[each["answer"]]["low"]
    drawn = sum(request.get("n", 0) for request in server.requests if "stop" in request)
    assert record["draws"] <= drawn <= record["draws"] * (1 if "temperature" in options else 2)


def test_a_watermark_that_stays_on_is_refused_for_drawing(server, served):
    server.watermark = "forced"
    assert not served(server, ["x"]).failures
    with pytest.raises(kdps.KdpsError, match="--watermark-config"):
        served(server, ["x"], kdps.answers, temperature=0.7)


def test_two_hundred_choices_are_scored(server, served, measure):
    choices = [chr(0x100 + at) for at in range(60)] + [chr(at) for at in range(33, 127)]
    choices += [f"{letter}!" for letter in choices[:46]]
    options = {"choices": choices, "max_new_tokens": 8}
    assert served(server, ["x\n"], **options)[0]["gap"] == pytest.approx(
        measure(["x\n"], **options)[0]["gap"], abs=1e-3
    )
    assert all(len(each.get("logprob_token_ids", ())) <= 128 for each in server.requests)


def test_a_short_queue_changes_no_draw(server, served, pauses):
    options = {"method": "sample", "k": 40, "batch_size": None}
    expected = served(server, PROMPTS[:2], **options)
    server.queue = 12
    found = served(server, PROMPTS[:2], **options)
    assert (pairs(found), [r["best_count"] for r in found]) == (
        pairs(expected),
        [r["best_count"] for r in expected],
    )


@pytest.mark.parametrize("temperature", [0.005, 2.5])
def test_a_temperature_that_the_server_would_change_or_refuse_is_refused(temperature, server, served):
    with pytest.raises(kdps.KdpsError, match=r"from 0\.01 to 2"):
        served(server, command=kdps.answers, temperature=temperature)


def test_what_a_server_cannot_do_is_refused_up_front(server, served, tmp_path):
    server.trouble = pytest.fail
    for options in {"dtype": "float32"}, {"workers": 2}, {"eta": 0.1}, {"memory": 1}:
        with pytest.raises(kdps.KdpsError, match=f"--{next(iter(options))} can't apply"):
            served(server, **options)
    with pytest.raises(kdps.KdpsError, match="no input embeddings"):
        served(server, ["a", "b"], kdps.boundary, out=tmp_path)


def test_a_wrong_address_model_or_tokenizer_is_named(server, served, model_folder):
    with socket.socket() as idle:
        idle.bind(("127.0.0.1", 0))
        for url, cause in [
            (f"127.0.0.1:{idle.getsockname()[1]}", "Can't reach"),
            (f"{server.url}/elsewhere", "neither a vLLM"),
            (server.url.replace("//", "//me:secret@"), "takes no password"),
            ("ftp://127.0.0.1", "must be a URL"),
        ]:
            with pytest.raises(kdps.KdpsError, match=cause):
                kdps.measure(["x"], model_folder, server=url)
    server.names = ["one", "two"]
    with pytest.raises(kdps.KdpsError, match="serves one, two"):
        served(server)
    assert (
        kdps.measure(
            ["x"], "two", tokenizer=model_folder, server=f"{server.url}/v1/", budget=1
        ).manifest.model
        == "two"
    )
    server.names, other = ["one"], tiny_tokenizer()
    server.tokenizer = type("Shifted", (), {"decode": lambda tokens: other.decode([t + 1 for t in tokens])})
    with pytest.raises(kdps.KdpsError, match="as other text"):
        served(server)


def test_the_key_comes_from_the_environment_and_goes_nowhere_else(
    server, cli, model_folder, tmp_path, monkeypatch
):
    server.key = "sk-right"
    command = "measure", "demo", "--limit", 1, "--budget", 1, "--model", model_folder, "--server", server.url
    outcomes = []
    for key in "", "sk-wrong", "sk-right":
        monkeypatch.setenv("KDPS_API_KEY", key)
        outcomes.append(cli(*command, "--out", tmp_path))
    server.trouble = lambda request: (400, {"error": {"message": "Bad request with sk-right"}})
    outcomes.append(cli(*command, "--out", tmp_path))
    assert [(code, "KDPS_API_KEY" in errors) for code, _, errors in outcomes] == [
        (2, 1),
        (2, 1),
        (0, 0),
        (2, 0),
    ]
    assert "sk-" not in repr(outcomes)
    assert not any(b"sk-right" in path.read_bytes() for path in tmp_path.rglob("*.*"))


def test_retries_honour_retry_after_and_are_bounded(server, served, pauses):
    later = email.utils.formatdate(time.time() + 100, usegmt=True)
    troubles = [(429, {}, ("Retry-After", "7")), (503, {}, ("Retry-After", later)), (None, {}), (502, {})]
    server.trouble = lambda request: troubles.pop(0) if troubles else None
    assert len(served(server, ["x"])) == 1
    assert pauses == [7, pytest.approx(70, abs=30), 2, 4]

    server.trouble = lambda request: (503, {})
    with pytest.raises(kdps.KdpsError, match="failed 6 times"):
        served(server)
    server.trouble = lambda request: (429, {}, ("Retry-After", "86400"))
    with pytest.raises(kdps.KdpsError, match="pause of 86,400 seconds"):
        served(server)


def test_a_silent_server_times_out(server, served, pauses, monkeypatch):
    monkeypatch.setattr(connection, "TIMEOUT", 0.5)
    monkeypatch.setattr(connection, "PAUSES", (0,))
    server.trouble = lambda request: time.sleep(1)
    with pytest.raises(kdps.KdpsError, match="timed out"):
        served(server)


def test_a_server_that_goes_away_leaves_a_run_that_only_its_model_resumes(
    server, served, pauses, tmp_path, measure
):
    prompts = [f"the cat {n}" for n in range(40)]
    last = str(server.tokenizer.encode(prompts[-1]))
    server.trouble = lambda request: (None, {}) if last in str(request["prompt"]) else None
    with pytest.raises(kdps.KdpsError, match="the same command resumes"):
        served(server, prompts, out=tmp_path, max_new_tokens=1)
    assert 0 < len(kdps.load(tmp_path)) < len(prompts)

    with (
        StandIn(tiny_model(seed=1), server.tokenizer) as other,
        pytest.raises(kdps.KdpsError, match="its scores"),
    ):
        served(other, prompts, out=tmp_path, max_new_tokens=1)
    with pytest.raises(kdps.KdpsError, match="its server"):
        measure(prompts, out=tmp_path, max_new_tokens=1)
    with StandIn(tiny_model(), server.tokenizer) as again:
        found = served(again, prompts, out=tmp_path, max_new_tokens=1)
    assert pairs(found) == pairs(measure(prompts, max_new_tokens=1))


def test_maps_place_the_prompts_by_an_embedding_model(server, served, tokenizer, tmp_path):
    config = BertConfig(vocab_size=300, hidden_size=16, num_hidden_layers=1, num_attention_heads=2)
    (encoder := BertModel(config).eval()).save_pretrained(tmp_path / "encoder")
    (padding := copy.deepcopy(tokenizer)).pad_token = "</s>"
    padding.save_pretrained(tmp_path / "encoder")
    run, view = served(server, PROMPTS[:3]), {"projection": "pca", "embed_model": str(tmp_path / "encoder")}
    kdps.map(run, **view)

    with torch.no_grad():
        means = [encoder(torch.tensor([tokenizer.encode(p)]))[0][0].mean(0) for p in PROMPTS[:3]]
    centred = (vectors := torch.nn.functional.normalize(torch.stack(means))) - vectors.mean(0)
    leading = torch.linalg.svd(centred).U[:, 0]
    assert abs(np.corrcoef([record["x"] for record in run], leading)[0, 1]) > 0.999
    assert kdps.compare([run, run], **view)["paired"] == 3
    with pytest.raises(kdps.KdpsError, match="--embed-model"):
        kdps.map(run, projection="pca", embed_model=str(tmp_path))
