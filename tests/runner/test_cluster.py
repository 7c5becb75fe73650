"""On a real local Ray."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import psutil
import pytest

import kdps
from kdps.options.groups import Runtime
from kdps.runner.cluster.resources import share_out
from stored import stored_indices
from tiny import END_OF_TURN, tiny_model

PROMPTS = [f"the cat {n % 290}" for n in range(300)]

# A model whose process dies on one token, and crawls while a file exists, so that a test can act mid-run.
FRAIL_MODEL = """
import os, time
from transformers import LlamaForCausalLM

class Frail(LlamaForCausalLM):
    def __init__(self, config):
        super().__init__(config)
        self.model.embed_tokens.register_forward_pre_hook(self.suffer)

    def suffer(self, module, inputs):
        if (inputs[0] == self.config.deadly).sum() >= 5:
            os._exit(1)
        if os.path.exists(self.config.brake):
            time.sleep(0.05)
"""

HEAD = """
from kdps.runner.cluster.runtime import connected
from kdps.options.groups import Runtime

with connected(Runtime()):
    import ray
    print(ray.get_runtime_context().gcs_address, flush=True)
    input()
"""


@pytest.fixture
def command(tmp_path, tokenizer, monkeypatch):
    monkeypatch.setenv("RAY_worker_niceness", "0")  # Or the other tests would starve the workers.
    folder = tmp_path / "model"
    changes = {"auto_map": {"AutoModelForCausalLM": "frail.Frail"}, "brake": str(tmp_path / "brake")}
    tiny_model(deadly=END_OF_TURN, **changes).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    (folder / "frail.py").write_text(FRAIL_MODEL)

    def command(prompts, *flags):
        (tmp_path / "p.txt").write_text("\n".join(prompts))
        common = (
            "measure p.txt --model model --trust-remote-code --max-new-tokens 2 --batch-size 16 --out run"
        )
        return [*common.split(), *flags]

    return command


@contextmanager
def started(arguments, folder):
    environment = os.environ | {"HF_MODULES_CACHE": str(folder / "modules")}
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    streams["preexec_fn"] = lambda: signal.signal(
        signal.SIGINT, signal.SIG_DFL
    )  # A background job ignores it.
    with psutil.Popen(
        [sys.executable, "-m", "kdps", *arguments], cwd=folder, env=environment, **streams
    ) as driver:
        try:
            yield driver
        finally:
            with suppress(psutil.NoSuchProcess):
                for process in [*driver.children(recursive=True), driver]:
                    process.kill()


def stored(folder):
    return stored_indices(folder / "run")


def wait_for(condition, driver):
    deadline = time.monotonic() + 300
    while not (found := condition()):
        assert driver.poll() is None, driver.stdout.read()
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return found


def workers_of(driver):
    return [process for process in driver.children(recursive=True) if "MapWorker" in _command_line(process)]


def _command_line(process):
    """Empty once it has ended."""
    with suppress(psutil.Error):
        return " ".join(process.cmdline())
    return ""


def assert_same(run, expected):
    assert [(r["prompt"], r["best_tokens"], r["runner_up_tokens"], r["nodes"]) for r in run] == [
        (r["prompt"], r["best_tokens"], r["runner_up_tokens"], r["nodes"]) for r in expected
    ]
    assert [r["gap"] for r in run] == pytest.approx([r["gap"] for r in expected], abs=1e-4)


@pytest.mark.slow
def test_killing_a_worker_and_then_the_driver_loses_and_doubles_nothing(
    command, tmp_path, measure, cli, monkeypatch
):
    (tmp_path / "brake").touch()
    with started(command(PROMPTS, "--workers", "2"), tmp_path) as driver:
        wait_for(lambda: stored(tmp_path), driver)
        victims = workers_of(driver)
        for victim in victims:  # Both, so that whatever is stored later comes from a successor.
            victim.kill()
        successors = wait_for(lambda: set(workers_of(driver)) - set(victims), driver)
        time.sleep(1)
        before = len(stored(tmp_path))
        wait_for(lambda: len(stored(tmp_path)) > before + 20, driver)

        family = driver.children(recursive=True)
        listening = {c.laddr.ip for p in family for c in _connections(p) if c.status == psutil.CONN_LISTEN}
        driver.send_signal(signal.SIGKILL)
        deadline = time.monotonic() + 60
        while any(map(_command_line, successors)):  # An orphan would keep its GPU.
            assert time.monotonic() < deadline
            time.sleep(0.1)
        for process in family:  # Ray's agents take a minute to notice.
            with suppress(psutil.NoSuchProcess):
                process.kill()
    assert (len(victims), listening <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}) == (2, True), listening
    assert len(stored(tmp_path)) < len(PROMPTS)

    (tmp_path / "brake").unlink()
    monkeypatch.chdir(tmp_path)
    assert cli(*command(PROMPTS))[0] == 0
    assert sorted(stored(tmp_path)) == list(range(len(PROMPTS)))
    run, alone = kdps.load(tmp_path / "run"), measure(PROMPTS, max_new_tokens=2)
    assert_same(run, alone)
    assert run.embeddings(range(300)) == pytest.approx(alone.embeddings(range(300)), abs=1e-4)


@pytest.mark.slow
def test_ctrl_c_stops_the_workers_quietly(command, tmp_path):
    (tmp_path / "brake").touch()
    with started(command(PROMPTS, "--workers", "1"), tmp_path) as driver:
        workers = wait_for(lambda: workers_of(driver), driver)
        driver.send_signal(signal.SIGINT)
        output = driver.communicate(timeout=120)[0]
    assert (driver.returncode, output.count("\n"), output.startswith("Stopped.")) == (130, 1, True), output
    assert not any(map(_command_line, workers))


def _connections(process):
    with suppress(psutil.Error):
        return process.net_connections("tcp")
    return []


@pytest.mark.slow
def test_a_cluster_resumes_a_run_and_outlives_a_deadly_prompt(command, tmp_path, measure, cli, monkeypatch):
    prompts = [*PROMPTS[:9], "<end>" * 5, *PROMPTS[9:20]]
    monkeypatch.chdir(tmp_path)
    with monkeypatch.context() as patch:  # One process, stopped before it comes to the deadly prompt.
        patch.setattr("kdps.report.progress.ProgressBar.advance", _stop_once_any_is_done)
        assert cli(*command(prompts, "--batch-size", "4"))[0] == 130
    assert 0 < len(stored(tmp_path)) < 9

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    with subprocess.Popen([sys.executable, "-c", HEAD], cwd="/", **pipes) as head:
        address = head.stdout.readline().strip()
        with started(command(prompts, "--ray-address", address), tmp_path) as driver:
            output = driver.communicate(timeout=300)[0]
    assert (driver.returncode, "Resuming" in output, "Traceback" in output or ".cc:" in output) == (
        1,
        True,
        False,
    ), output
    assert sorted(stored(tmp_path)) == list(range(len(prompts)))
    records = list(kdps.load(tmp_path / "run"))
    assert "worker died" in records.pop(9)["error"]
    assert_same(records, measure(PROMPTS[:20], max_new_tokens=2))


@pytest.mark.slow
def test_diff_on_a_ray_with_a_gpu_gives_what_one_process_does(model_folder, tmp_path, monkeypatch):
    monkeypatch.setenv(
        "RAY_OVERRIDE_RESOURCES", '{"GPU": 1}'
    )  # Ray deals it out, whether or not there is a card.
    monkeypatch.setenv("RAY_worker_niceness", "0")
    rival = f"{model_folder},dtype=bfloat16"
    (tmp_path / "p.txt").write_text("\n".join(PROMPTS[:12]))
    flags = f"diff p.txt --model {model_folder} --against {rival} --max-new-tokens 8 --out out --workers 1"
    with started(flags.split(), tmp_path) as driver:
        output = driver.communicate(timeout=300)[0]
    assert driver.returncode == 0, output
    (found,) = json.loads((tmp_path / "out" / "summary.json").read_text())["comparisons"]
    (alone,) = kdps.diff(PROMPTS[:12], model_folder, rival, max_new_tokens=8, progress=False)["comparisons"]
    assert (found["differ"], found["kl"]["mean"]) == (
        alone["differ"],
        pytest.approx(alone["kl"]["mean"], rel=0.01),
    )


def _stop_once_any_is_done(bar, finished, nodes):
    if finished:
        raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("machines", "options", "expected"),
    [
        ([{"CPU": 8}], {"workers": 3}, (3, 2, 0)),
        ([{"CPU": 8}, {"CPU": 3}, {}], {}, (2, 4, 0)),
        ([{"CPU": 6}, {"CPU": 6}], {"workers": 3}, (3, 3, 0)),
        ([{"CPU": 64}, {"CPU": 4, "GPU": 4}, {"CPU": 16, "GPU": 2}], {}, (6, 1, 1)),
        ([{"CPU": 16, "GPU": 2}], {"workers": 4, "device": "cpu"}, (4, 4, 0)),
        ([{"CPU": 16, "GPU": 2}], {"workers": 4}, "room for 2, not 4"),
        ([{"CPU": 8, "GPU": 1, "accelerator_type:M2": 1}], {"workers": 2}, (2, 4, 0)),
        ([{"CPU": 8, "GPU": 1, "accelerator_type:M60": 1}], {}, (1, 2, 1)),
        ([{"CPU": 2}], {"workers": 3}, "Lower --workers"),
        ([{"CPU": 2}], {"device": "cuda"}, "needs a GPU"),
        ([{"CPU": 2, "GPU": 2}], {"device": "cuda:1"}, "CUDA_VISIBLE_DEVICES"),
    ],
)
def test_workers_get_shares_that_the_machines_can_hold(machines, options, expected):
    if isinstance(expected, str):
        with pytest.raises(kdps.KdpsError, match=expected):
            share_out(machines, Runtime(**options))
    else:
        workers, each = share_out(machines, Runtime(**options))
        assert (workers, each["num_cpus"], each["num_gpus"]) == expected


def test_what_ray_cannot_do_is_refused_before_it_starts(measure, model_folder, monkeypatch):
    with pytest.raises(kdps.KdpsError, match="name or folder"):
        measure(["x"], workers=2)
    with pytest.raises(kdps.KdpsError, match="--ray-address auto"):
        measure(["x"], model_folder, ray_address="ray://127.0.0.1:10001")
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(kdps.KdpsError, match=r"pip install 'ray\[data\]'"):
        measure(["x"], model_folder, workers=2)


@pytest.mark.slow
def test_workers_give_the_mean_that_one_process_does(model_folder):
    options = {"answer": "contains:[aeiou]", "max_new_tokens": 10, "mean_width": 0.1, "progress": False}
    alone, shared = (
        kdps.answers(PROMPTS[:12], model_folder, **options, **more) for more in ({}, {"workers": 2})
    )
    assert alone.summary["draws"] == shared.summary["draws"] > 12 * 7  # More than the first round's.
    for key in "accuracy", "accuracy_low", "accuracy_high", "population_high":
        assert shared.summary[key] == pytest.approx(alone.summary[key], abs=1e-4)
