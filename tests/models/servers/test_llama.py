"""Against a real llama-server, on a GGUF file made from the checkpoint that the local engine runs."""

import os
import shutil
import socket
import subprocess
import time

import httpx
import numpy as np
import pytest
from scipy.stats import chisquare

from gguf_file import write_gguf
from kdps.models.interface import Sampler
from tiny import plain_logprobs, tiny_model
from toy import sampler_distribution

PROGRAM = os.environ.get("LLAMA_SERVER") or shutil.which("llama-server")
PROMPTS = [f"the cat {n}" for n in range(8)]
HOSTILE_DEFAULTS = "--temp 0.2 --top-k 2 --min-p 0.5 --repeat-penalty 2 --typical 0.3 --xtc-probability 1"

pytestmark = pytest.mark.skipif(
    not PROGRAM, reason="llama-server is neither on PATH nor named by LLAMA_SERVER"
)


@pytest.fixture(scope="module")
def url(tmp_path_factory, tokenizer):
    file = tmp_path_factory.mktemp("gguf") / "tiny.gguf"
    write_gguf(file, tiny_model(), tokenizer)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    flags = f"--host 127.0.0.1 --port {port} --threads 1 --parallel 2 --ctx-size 256 {HOSTILE_DEFAULTS}"
    with subprocess.Popen([PROGRAM, "--model", file, *flags.split()], stderr=subprocess.DEVNULL) as process:
        try:
            while not _is_ready(url := f"http://127.0.0.1:{port}"):
                assert process.poll() is None
                time.sleep(0.1)
            yield url
        finally:
            process.kill()


def _is_ready(url):
    try:
        return httpx.get(f"{url}/health", trust_env=False).is_success
    except httpx.TransportError:
        return False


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
        "same_answer": "(?s).*",
    }
    (record,) = measure(["x"], model_folder, server=url, **options, **sampler)
    counts = {each["key"]: 400 * each["share"] for each in record["key_shares"]}
    assert chisquare([counts.get(key, 0) for key in expected], list(expected.values())).pvalue > 0.001
    assert record["best_logprob"] == pytest.approx(logprobs.max(), abs=0.02)
    (again,) = measure(["x"], model_folder, server=url, **options, **sampler)
    assert again["key_shares"] == record["key_shares"]


def test_a_prompt_too_long_for_a_slot_is_an_error_record(url, model_folder, measure):
    run = measure(["z" * 124, "z" * 125], model_folder, server=url)
    assert [record["status"] for record in run] == ["exact", "error"]
