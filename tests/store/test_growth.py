"""Records and settings may gain fields within one format."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import kdps
from kdps.store.parts import list_parts

PROMPTS = ["the cat", "a hat"]


def edit_json(path, change):
    stored = json.loads(path.read_text())
    change(stored)
    path.write_text(json.dumps(stored))


def edit_results(folder, change):
    for path in list_parts(folder):
        pq.write_table(change(pq.read_table(path)), path)


def test_fields_that_an_older_run_lacks_read_as_their_defaults_and_it_resumes(measure, tmp_path):
    whole = list(measure(PROMPTS, out=tmp_path))
    edit_json(tmp_path / "run.json", lambda run: (run["settings"].pop("prefill"), run.pop("labels")))
    edit_results(tmp_path, lambda table: table.drop_columns(["fork_prefix", "nodes", "margin_proven"]))
    older = [record | {"fork_prefix": None, "nodes": 0} for record in whole]
    assert list(kdps.load(tmp_path)) == older
    assert list(measure(PROMPTS, out=tmp_path)) == older
    with pytest.raises(kdps.KdpsError, match='--prefill "", not "A"'):
        measure(PROMPTS, out=tmp_path, prefill="A")


def test_a_key_that_the_items_of_an_older_list_lack_reads_as_null(model_folder, tmp_path):
    whole = list(kdps.trace(PROMPTS, model_folder, out=tmp_path, max_new_tokens=2, progress=False))

    def without_runner_up(table):
        rows = table.to_pylist()
        for position in (position for row in rows for position in row["trace"]):
            del position["runner_up"]
        return pa.Table.from_pylist(rows)

    edit_results(tmp_path, without_runner_up)
    assert [record["trace"] for record in kdps.load(tmp_path)] == [
        [position | {"runner_up": None} for position in record["trace"]] for record in whole
    ]


@pytest.mark.parametrize(
    ("change", "sign"),
    [
        (lambda run: run.update(kdps_format=2), "format 2"),
        (lambda run: run["versions"].update(kdps="99.0"), "99.0"),
        (lambda run: run.update(owner="a"), "'owner'"),
        (lambda run: run["settings"].update(beams=4), "'beams'"),
        (None, "'surprise'"),
    ],
)
def test_a_newer_run_is_refused_and_left_alone(change, sign, measure, cli, tmp_path):
    measure(PROMPTS, out=tmp_path)
    if change:
        edit_json(tmp_path / "run.json", change)
    else:
        edit_results(tmp_path, lambda table: table.append_column("surprise", table["gap"]))
    files = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    for command in "show", "export":
        code, output, errors = cli(command, tmp_path)
        assert (code, output, errors.count("\n")) == (2, "", 1)
        assert all(words in errors for words in ("a newer kdps", sign, "Upgrade kdps"))
    with pytest.raises(kdps.KdpsError, match="a newer kdps"):
        measure(PROMPTS, out=tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == files
