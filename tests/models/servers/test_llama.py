"""Against a real llama-server, on a GGUF file made from the checkpoint that the local engine runs."""

import re
import string
import subprocess
from collections import Counter
from pathlib import Path

import httpx
import numpy as np
import pytest
import torch
from scipy.stats import chisquare

import kdps
from gguf_file import write_gguf
from kdps.models.checkpoints.loading import load_model
from kdps.models.interface import Sampler
from kdps.models.local.tables import LocalTables
from kdps.models.scoring.tables import divergence
from kdps.models.servers.connection import Connection
from kdps.models.tree.network import Network
from kdps.options.groups import Runtime
from llama_server import ABSENT, PROGRAM, started
from tiny import BOS, plain_logprobs, tiny_model
from toy import sampler_distribution

PROMPTS = [f"the cat {n}" for n in range(8)]

pytestmark = pytest.mark.skipif(not PROGRAM, reason=ABSENT)


@pytest.fixture(scope="module")
def url(tmp_path_factory, tokenizer):
    file = tmp_path_factory.mktemp("gguf") / "tiny.gguf"
    write_gguf(file, tiny_model(), tokenizer)
    with started("--model", file) as url:
        yield url


@pytest.mark.parametrize("options", [{}, {"stop": "e", "min_new_tokens": 1}, {"choices": "yes,no,猫"}])
def test_exact_search_finds_the_local_engines_two_responses(options, url, model_folder, measure):
    found = measure(PROMPTS, model_folder, server=url, **options)
    assert (found.manifest.server, found.manifest.tolerance < 0.1) == ("llama.cpp", True)
    for served, local in zip(found, measure(PROMPTS, **options), strict=True):
        assert served["status"] == "exact"
        assert (served["best_tokens"], served["runner_up_tokens"]) == (
            local["best_tokens"],
            local["runner_up_tokens"],
        )
        assert served["gap"] == pytest.approx(local["gap"], abs=found.manifest.tolerance)
    assert options or any("\ufffd" in record["best"] for record in found)  # Half characters were among them.


def test_a_router_loads_its_model_or_is_said_not_to(measure, tokenizer, tmp_path, monkeypatch):
    monkeypatch.setenv("LLAMA_CACHE", str(tmp_path / "cache"))
    write_gguf(tmp_path / "tiny.gguf", tiny_model(), tokenizer)
    with started("--models-dir", tmp_path, "--offline") as url:
        (served,) = measure(["x"], "tiny", server=url)
    assert served["best_tokens"] == measure(["x"])[0]["best_tokens"]
    with (
        started("--models-dir", tmp_path, "--offline", "--no-models-autoload") as url,
        pytest.raises(kdps.KdpsError, match=r"not loaded.*--no-models-autoload"),
    ):
        measure(["x"], "tiny", server=url)


def test_draws_follow_our_sampler_and_not_the_servers_defaults(url, model_folder, measure, tokenizer):
    sampler = {"temperature": 1.5, "top_k": 12, "top_p": 0.9}
    logprobs = plain_logprobs(tiny_model(), tokenizer.encode("x"))[-1].numpy()
    chances, expected = sampler_distribution(logprobs, Sampler(**sampler)), {}
    for token in np.flatnonzero(chances):
        key = tokenizer.decode([token])
        expected[key] = expected.get(key, 0) + 400 * chances[token]
    options = {
        "method": "sample",
        "k": 400,
        "max_new_tokens": 1,
        "all_samples": True,
        "answer": "(?s).*",
    }
    (record,) = measure(["x"], model_folder, server=url, **options, **sampler)
    counts = {each["key"]: 400 * each["share"] for each in record["key_shares"]}
    assert chisquare([counts.get(key, 0) for key in expected], list(expected.values())).pvalue > 0.001
    assert record["best_logprob"] == pytest.approx(logprobs.max(), abs=0.02)
    (again,) = measure(["x"], model_folder, server=url, **options, **sampler)
    assert again["key_shares"] == record["key_shares"]


def assert_counts_fit(counts, record):
    odds = {each["answer"]: each["p"] for each in record["answers"] if each["p"]}
    assert counts.keys() <= odds.keys()
    assert len(odds) > 2
    expected = np.array(list(odds.values())) * counts.total() / sum(odds.values())
    assert chisquare([counts[answer] for answer in odds], expected).pvalue > 0.001


@pytest.mark.parametrize(("flags", "given"), [("", {}), ("--temp 2 --repeat-penalty 3", {"temperature": 2})])
def test_the_llama_cpp_sampler_is_what_the_server_does_by_default(flags, given, tokenizer, tmp_path):
    """The prompt is longer than the penalty's window, and its first tokens are likely ones."""
    model, given = tiny_model(), given and given | {"repetition_penalty": 3}
    model.lm_head.weight.data[[at for at in range(300) if not tokenizer.decode([at]).isascii()]] = 0
    write_gguf(tmp_path / "tiny.gguf", model, tokenizer)
    prompt = string.ascii_letters + "0 1 2 3 4 5 6 7 8 9 ! ? " * 2
    with (
        started("--model", tmp_path / "tiny.gguf", defaults=flags) as url,
        httpx.Client(trust_env=False) as client,
    ):
        body = {"prompt": tokenizer.encode(prompt), "n_predict": 1, "return_tokens": True}
        replies = [client.post(f"{url}/completion", json=body | {"seed": seed}).json() for seed in range(600)]
    counts = Counter(tokenizer.decode(reply["tokens"]).encode().hex() for reply in replies)
    options = {"max_new_tokens": 1, "width": 1e-4, "answer": lambda text, row: text.encode().hex()}
    (record,) = kdps.answers([prompt], model, tokenizer=tokenizer, sampler="llama.cpp", **options, **given)
    assert_counts_fit(counts, record)


@pytest.mark.parametrize("sampler", ["raw", "llama.cpp"])
def test_a_served_model_draws_with_every_value_in_the_samplers_order(sampler, url, model_folder):
    values = {
        "sampler": sampler,
        "temperature": 2,
        "top_k": 30,
        "top_p": 0.8,
        "min_p": 0.1,
        "repetition_penalty": 3,
    }
    options = {
        "max_new_tokens": 1,
        "answer": lambda text, row: str(len(text.encode()) % 2) + text[-1:],
        **values,
    }
    prompt = string.ascii_letters
    (served,) = kdps.answers([prompt], model_folder, server=url, width=0.15, **options)
    (local,) = kdps.answers([prompt], model_folder, width=1e-4, **options)
    counts = Counter({each["answer"]: round(each["p"] * served["draws"]) for each in served["answers"]})
    assert_counts_fit(counts, local)


def test_a_prompt_too_long_for_a_slot_is_an_error_record(url, model_folder, measure):
    run = measure(["z" * 124, "z" * 125], model_folder, server=url)
    assert [record["status"] for record in run] == ["exact", "error"]


def test_the_odds_of_answers_are_those_of_the_local_engine(url, model_folder):
    options = {"answer": "contains:[aeiou]", "max_new_tokens": 2, "progress": False}
    (local,) = kdps.answers(["the cat"], model_folder, width=0.01, **options)
    (served,) = kdps.answers(["the cat"], model_folder, server=url, width=0.2, **options)
    truth = {each["answer"]: each["p"] for each in local["answers"]}
    assert all(
        each["low"] - 0.01 <= truth[each["answer"]] <= each["high"] + 0.01 for each in served["answers"]
    )
    assert served["width"] <= 0.2


def test_a_draw_is_one_request(url, model_folder, monkeypatch):
    post, drawn = Connection.post, []
    monkeypatch.setattr(
        Connection, "post", lambda self, path, body: (drawn.append("seed" in body), post(self, path, body))[1]
    )
    options = {
        "answer": "contains:e",
        "max_new_tokens": 6,
        "stop": "t",
        "temperature": 0.7,
        "progress": False,
    }
    (local,) = kdps.answers(["the cat"], model_folder, width=0.05, **options)
    (served,) = kdps.answers(["the cat"], model_folder, server=url, width=0.2, **options)
    assert sum(drawn) == served["draws"]
    truth = {each["answer"]: each["p"] for each in local["answers"]}
    assert all(
        each["low"] - 0.02 <= truth[each["answer"]] <= each["high"] + 0.02 for each in served["answers"]
    )


def test_diff_against_the_served_file_finds_only_rounding(url, model_folder):
    found = kdps.diff(PROMPTS, model_folder, f"{model_folder},server={url}", max_new_tokens=4, progress=False)
    (served,) = found["comparisons"]
    assert (served["differ"], served["kl"]["lower_bound"], served["kl"]["max"] < 1e-3) == (0, True, True)
    assert served["runs_as"].startswith("served by llama.cpp")
    assert served["weight_bytes"] > 0


def test_kl_of_a_quantised_file_is_that_of_llama_perplexity(tokenizer, tmp_path):
    """It scores the second half of each chunk of a text, with BOS in place of the chunk's first token."""

    def run(command):
        program, *arguments = command.split()
        done = subprocess.run(
            [Path(PROGRAM).with_name(program), *arguments], cwd=tmp_path, capture_output=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.decode(errors="replace")

    first, size = tiny_model(intermediate_size=64), 64
    text = "".join(np.random.default_rng(0).choice(["the ", "cat ", "on ", "mat. ", "7"], 1200))
    (tmp_path / "text.txt").write_text(text)
    write_gguf(tmp_path / "first.gguf", first, tokenizer)
    run("llama-quantize first.gguf rival.gguf Q4_0")
    common = f"-f text.txt -c {size} -b {size} --chunks 16 -t 1 --kl-divergence-base base.bin"
    run(f"llama-perplexity -m first.gguf {common}")
    printed = run(f"llama-perplexity -m rival.gguf --kl-divergence {common}")

    chunks = np.fromfile(tmp_path / "base.bin", np.int32, 16 * size, offset=20).reshape(16, size).tolist()
    models = first, load_model(str(tmp_path / "rival.gguf"), "float32", Runtime(), print).model
    sources = [LocalTables(Network(model), tuple(chunks[0])) for model in models]
    halves = [((BOS, *chunk[1 : size // 2 + 1]), tuple(chunk[size // 2 + 1 :])) for chunk in chunks]
    found = [
        divergence(*(source.tables(*half) for source in sources), torch.device("cpu")) for half in halves
    ]
    # Its running mean. It may end before it has printed its last lines.
    count, theirs = re.findall(r"(?m)^ +(\d+) +(?:\S+ ± +\S+ +){2}(\S+) ±", printed)[-1]
    assert np.mean([each.kl for each in found[: int(count)]]) == pytest.approx(float(theirs), rel=0.03)
