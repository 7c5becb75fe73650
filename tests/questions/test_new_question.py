"""The manual's examples of a new question, source and grader, with no other edit to the package."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import kdps
from tiny import plain_score, tiny_model
from vllm_stand_in import StandIn

SCRIPT = """
import sys, kdps
model, server = sys.argv[1:]
for out, options in {"local": {}, "served": {"server": server}, "ray": {"workers": 1}}.items():
    for _ in range(1 + (out == "local")):
        kdps.phrase(["the cat", "", "a hat"], model, text="ran in", out=out, **options)
    kdps.export(out, f"{out}.jsonl")
kdps.show("ray")
try:
    kdps.map("local", projection="pca")
except kdps.KdpsError as error:
    print(error)
"""


@pytest.mark.slow
def test_a_new_question_is_one_folder_and_one_line(model_folder, tokenizer, tmp_path):
    manual = (Path(__file__).parents[2] / "docs" / "architecture.md").read_text()
    *modules, line = re.findall(r"```python\n# (questions/[\w/.]+).*?\n(.*?)```", manual, re.DOTALL)
    package = shutil.copytree(Path(kdps.__file__).parent, tmp_path / "source" / "kdps")
    (package / "questions" / "phrase").mkdir()
    for name, source in [("questions/phrase/__init__.py", ""), *modules]:
        (package / name).write_text(source)
    with (package / line[0]).open("a") as table:
        table.write(f"from kdps.questions.phrase.options import PhraseOptions\n{line[1]}")

    environment = os.environ | {"PYTHONPATH": str(package.parent), "RAY_worker_niceness": "0"}
    with StandIn(tiny_model(), tokenizer) as server:
        command = [sys.executable, "-c", SCRIPT, model_folder, server.url]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr

    phrase = tokenizer.encode(" ran in", add_special_tokens=False)
    first, last = (plain_score(tiny_model(), tokenizer.encode(text), phrase) for text in ("the cat", "a hat"))
    for out in "local", "served", "ray":
        records = map(json.loads, (tmp_path / f"{out}.jsonl").read_text().splitlines())
        assert [record["phrase_logprob"] for record in records] == pytest.approx(
            [first, None, last], abs=1e-3
        )
    assert "Resuming: 2 of 3" in done.stderr
    assert f"log p  {first:.2f}"[:-1] in done.stdout

    assert "The phrase reaches" in done.stdout
    assert '"Log p"' in (tmp_path / "local" / "report.html").read_text()
    assert "has no gaps to map" in done.stdout
    asked = subprocess.run(
        [sys.executable, "-m", "kdps", "phrase", "--help"], env=environment, capture_output=True
    )
    assert b"--text" in asked.stdout


def test_a_new_source_and_a_new_grader_are_one_file_each():
    manual = (Path(__file__).parents[2] / "docs" / "architecture.md").read_text()
    names = {}
    for source in re.findall(r"```python\n# (?:replay|brevity).py\n(.*?)```", manual, re.DOTALL):
        exec(source, names)
    terse, wordy = (
        names["Replay"]({"Why not?": ["No.", text]}) for text in ("Well.", "That is a long story.")
    )
    options = {"answer": names["Brevity"](), "progress": False}
    assert kdps.answers(["Why not?"], wordy, **options).summary["accuracy"] == 0.5
    assert kdps.diff(["Why not?"], terse, wordy, **options)["prompts"][0]["change"] == -0.5
