import csv
import json

import pyarrow.parquet as pq
import pytest

import kdps

ROWS = [
    {"prompt": "=cmd()", "gap": "mine", "input_gap": 1, "mixed": 1, "n": "-3.5"},
    {"prompt": 'two\n"lines"\u2028\x9b', "mixed": {"a": float("nan")}, "empty": {}},
    {"prompt": ""},
]


@pytest.fixture
def run(measure):
    return measure(ROWS)


def test_json_lines_hold_every_record_in_input_order(run, tmp_path):
    kdps.export(run, tmp_path / "r.jsonl")
    records = [
        json.loads(line, parse_constant=pytest.fail)
        for line in (tmp_path / "r.jsonl").read_text().splitlines()
    ]
    assert [(r["index"], r["prompt"]) for r in records] == list(enumerate(row["prompt"] for row in ROWS))
    assert records[0] == run[0]
    assert (records[0]["input_input_gap"], records[0]["input_gap"]) == ("mine", 1)
    assert records[0]["gap"] == records[0]["best_logprob"] - records[0]["runner_up_logprob"]


def test_csv_keeps_numbers_and_disarms_formulas(run, tmp_path):
    kdps.export(run, tmp_path / "r.csv")
    with (tmp_path / "r.csv").open(newline="") as file:
        first, second, third = csv.DictReader(file)
    assert (first["prompt"], second["prompt"], first["n"], third["gap"]) == (
        "'=cmd()",
        ROWS[1]["prompt"],
        "-3.5",
        "",
    )
    assert float(first["best_logprob"]) == run[0]["best_logprob"]
    assert json.loads(first["best_tokens"]) == run[0]["best_tokens"]


def test_parquet_keeps_types_where_a_column_has_one(run, tmp_path):
    kdps.export(run, tmp_path / "r.parquet")
    assert pq.read_table(tmp_path / "r.parquet").to_pylist()[0] == run[0] | {"mixed": "1"}


def test_export_never_overwrites_the_run(run):
    with pytest.raises(kdps.KdpsError, match="part of a run"):
        kdps.export(run, run.path / "prompts.parquet")


def test_a_newer_format_is_refused(run):
    path = run.path / "run.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"kdps_format": 99}))
    with pytest.raises(kdps.KdpsError, match="Upgrade kdps"):
        kdps.load(run.path)


def test_parquet_finds_one_type_for_a_column_over_all_its_batches(measure, tmp_path, monkeypatch):
    monkeypatch.setattr("kdps.store.parquet_export.BATCH", 1)
    columns = {
        "late": [None, "a"],
        "real": [1, 0.5],
        "mixed": [1, "a"],
        "huge": [2**60 + 1, 0.5],
        "margin": ["a", "b"],
    }
    columns["nested"] = [{"a": 1}, {"b": [2]}]
    rows = [{"prompt": f"x{at}", **{name: values[at] for name, values in columns.items()}} for at in range(2)]
    kdps.export(measure(rows, max_new_tokens=1), tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet", columns=list(columns)).to_pydict() == columns | {
        "mixed": ["1", '"a"'],
        "huge": [str(2**60 + 1), "0.5"],
        "nested": [{"a": 1, "b": None}, {"a": None, "b": [2]}],
    }
