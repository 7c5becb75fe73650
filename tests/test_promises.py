"""What programs and stored runs may rely on. The files in promises/ may gain entries, and never lose one."""

import inspect
import json
import re
import shutil
from pathlib import Path

import pytest
import typer

import kdps
from kdps.cli.app import app

PROMISES = Path(__file__).parent / "promises"


def interface():
    """Each function's arguments, the positional ones with their places, and each command's flags."""
    found = {"kdps": kdps.__all__}
    for name in kdps.__all__:
        if inspect.isfunction(function := getattr(kdps, name)):
            parameters = inspect.signature(function).parameters.values()
            found[f"kdps.{name}"] = [
                f"{at}:{p.name}" if p.kind == p.POSITIONAL_OR_KEYWORD else p.name
                for at, p in enumerate(parameters)
            ]
    for name, command in typer.main.get_command(app).commands.items():
        found[f"kdps {name}"] = [flag for p in command.params for flag in (*p.opts, *p.secondary_opts)]
    return found


def test_names_arguments_and_flags_are_those_promised():
    promised = json.loads((PROMISES / "interface.json").read_text())
    assert {key: set(names) for key, names in interface().items()} == {
        key: set(names.split()) for key, names in promised.items()
    }


@pytest.mark.parametrize("name", ["exact", "sample", "trace", "choices"])
def test_a_run_in_format_1_opens_whole(name, cli, tmp_path):
    run = shutil.copytree(PROMISES / "format-1" / name, tmp_path / "run")
    then = (PROMISES / "format-1" / f"{name}.jsonl").read_text().splitlines()
    now = cli("export", run, "--epsilon", 0.25)[1].splitlines()
    for old, new in zip(map(json.loads, then), map(json.loads, now), strict=True):
        assert {key: new[key] for key in old} == {
            key: pytest.approx(value) if isinstance(value, float) else value for key, value in old.items()
        }
    assert cli("show", run)[0] == 0
    assert kdps.map(run, projection="pca").axes


def test_every_exported_column_is_documented():
    manual = (Path(__file__).parents[1] / "docs" / "run-format.md").read_text()
    exported = {
        key for path in PROMISES.glob("*/*.jsonl") for key in json.loads(path.read_text().splitlines()[0])
    }
    assert exported - set(re.findall(r"`(\w+)`", manual)) == {"answer", "input_gap"}  # The input's own.


def test_the_readmes_python_example_runs(capsys):
    (example,) = re.findall(
        r"```python\n(.*?)```", (Path(__file__).parents[1] / "README.md").read_text(), re.DOTALL
    )
    exec(example, names := {})
    assert [record["status"] for record in names["run"]] == ["exact", "exact"]
    assert "Is Pluto a planet?" in capsys.readouterr().out
