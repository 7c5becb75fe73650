import sys

import numpy as np
import pytest
from matplotlib.text import Text
from sklearn.decomposition import PCA

import kdps
from kdps.paper.maps import placement
from kdps.paper.maps.heights import surface_of
from kdps.paper.maps.placement import Placer
from kdps.paper.options import View

PROMPTS = [f"the cat {n}" for n in range(30)]


def texts(figure):
    return " ".join(" ".join(t.get_text() for t in figure.findobj(Text)).split())


def test_every_kind_and_format_is_written_with_a_panel_for_each_run(cli, measure, tmp_path):
    runs = [measure(PROMPTS, budget=4), measure(["$x$ only"])]
    flags = [
        "--projection",
        "pca",
        "--epsilon",
        "0.5",
        "--format",
        "png",
        "--format",
        "pdf",
        "--format",
        "svg",
    ]
    assert cli("map", *(run.path for run in runs), "--out", tmp_path, *flags)[0] == 0
    for kind in "contour", "surface", "heatmap":
        for format, start in ("png", b"\x89PNG"), ("pdf", b"%PDF"), ("svg", b"<?xml"):
            assert (tmp_path / f"{kind}.{format}").read_bytes().startswith(start)
    words = texts(kdps.map(runs, projection="pca", epsilon=0.5))
    for expected in (
        "PCA of 30 prompts",
        "PCA of 1 prompt.",
        "unproven",
        "undecided",
        "isohypse Φ = 0.5",
        "shuffled",
    ):
        assert expected in words


def test_coordinates_are_cached_and_exported(measure, monkeypatch):
    run = measure([*PROMPTS, ""])
    assert "x" not in run[0]
    figure = kdps.map(run, projection="pca")
    drawn = figure.axes[0].collections[-1].get_offsets().tolist()
    assert [[r["x"], r["y"]] for r in kdps.load(run.path)] == [*drawn, [None, None]]
    monkeypatch.setattr(placement, "project", pytest.fail)
    kdps.map(run.path, projection="pca", interpolation="nearest")


def test_count_repeats_puts_a_best_response_drawn_twice_at_zero(measure):
    run = measure(PROMPTS, method="sample", k=20)
    heights = surface_of(
        run, Placer(View(projection="pca", count_repeats=True), pytest.fail, pytest.fail)
    ).heights
    assert heights.tolist() == [0 if record["best_count"] > 1 else record["gap"] for record in run]
    assert 0 < np.count_nonzero(heights) < len(heights)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"count_repeats": True}, "no draws to count"),
        ({"value": "margin"}, "Measure with --target"),
        ({"kind": "pie"}, "--kind must be one of"),
        ({"format": "gif"}, "--format must be one of"),
        ({"projection": "tsne"}, "--projection must be one of"),
        ({"colour": "red"}, "no option 'colour'"),
    ],
)
def test_what_cannot_be_drawn_gets_a_reason(options, message, measure):
    with pytest.raises(kdps.KdpsError, match=message):
        kdps.map(measure(["x"]), **options)


def test_a_run_without_gaps_gets_a_reason(measure):
    with pytest.raises(kdps.KdpsError, match="there is no map"):
        kdps.map(measure([""]))


def test_a_page_holds_only_the_columns_that_the_run_uses_or_the_user_names(measure, tmp_path):
    rows = [
        {"prompt": f"cat {n}", "right": "zebu", "email": "me@example.org", "team": "okapi"} for n in range(3)
    ]
    run = measure(rows, target="right")

    def held(write, *runs, **options):
        write(list(runs), tmp_path / write.__name__, projection="pca", **options)
        page = (tmp_path / write.__name__ / "report.html").read_text()
        return [cell in page for cell in ("zebu", "okapi", "me@example.org")]

    assert held(kdps.map, run) == [True, False, False]
    assert held(kdps.map, run, columns="team") == [True, True, False]
    assert held(kdps.compare, run, measure(rows, target="right"), by="team") == [True, True, False]
    with pytest.raises(kdps.KdpsError, match="no column 'taem'"):
        held(kdps.map, run, columns="taem")


def test_pca_finds_the_axes_that_scikit_learn_does():
    for count in 3, 40:
        points = (np.random.default_rng(count).normal(size=(count, 16)) * np.arange(16, 0, -1)).astype(
            np.float32
        )
        expected = PCA(2).fit_transform(points)
        expected = (expected - expected.min(axis=0)) / np.ptp(expected, axis=0)
        assert placement.project(points, "pca")[0] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("module", "options"), [("umap", {}), ("sentence_transformers", {"embed_model": "some/model"})]
)
def test_what_the_extra_brings_is_named_where_it_is_missing(module, options, measure, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(kdps.KdpsError, match=rf"needs {module}.*pip install 'kdps\[paper\]'"):
        kdps.map(measure(PROMPTS, max_new_tokens=1), **options)
