"""The pages of the paper's commands, which have a figure, in a real Chromium."""

import json
import re

import pytest
from playwright.sync_api import expect

import kdps
from kdps.escaping import visible
from kdps.report.figures import label
from pages import AWKWARD, cells, filtered, numbers, sort_by
from tiny import tiny_model

ROWS = [
    {"prompt": prompt, "<i>kind</i>": "<img src=x>" if at % 2 else "plain", "size": at}
    for at, prompt in enumerate([*AWKWARD, "\x1b[2J\u202e", *(f"the cat {n}" for n in range(33)), ""])
]
RINGED = """([x, y]) => {
    const canvas = document.getElementById("points"), box = canvas.getBoundingClientRect();
    const inked = (dx, dy) => canvas.getContext("2d").getImageData(x - box.x + dx, y - box.y + dy, 1, 1).data[3] > 200;
    return inked(9, 0) && inked(-9, 0) && inked(0, 9) && inked(0, -9);
}"""


@pytest.fixture(scope="module")
def mapped(tokenizer, tmp_path_factory):
    """A run, and the folder of a report that has it and a second one."""
    options, out = (
        {"tokenizer": tokenizer, "max_new_tokens": 3, "progress": False},
        tmp_path_factory.mktemp("map"),
    )
    runs = [kdps.measure(rows, tiny_model(), budget=12, **options) for rows in (ROWS, ["only " * 20])]
    kdps.map(runs, out, kind="heatmap", projection="pca", columns=["<i>kind</i>", "size"])
    return runs[0], out


def point_on_screen(page, x, y):
    return page.evaluate(
        """([x, y]) => {
            const plot = document.getElementById("plot"), box = plot.getBoundingClientRect();
            const {xaxis, yaxis} = plot._fullLayout;
            return [box.x + xaxis._offset + xaxis.l2p(x), box.y + yaxis._offset + yaxis.l2p(y)];
        }""",
        [x, y],
    )


def test_the_table_leads_and_a_point_opens_its_card(mapped, visit):
    run, page = mapped[0], visit(mapped[1])
    expect(page.locator("#caption")).to_contain_text("means little")
    assert page.locator("#listing").bounding_box()["y"] < page.locator("#figure").bounding_box()["y"]

    chosen = run[numbers(page)[-1]]
    page.locator("#rows tr").last.click()
    page.click("#close")
    page.locator("#plot").scroll_into_view_if_needed()
    page.wait_for_function(RINGED, arg=point_on_screen(page, chosen["x"], chosen["y"]))
    other = max((r for r in run if r["prompt"].startswith("the cat")), key=lambda r: r["gap"])
    page.mouse.move(*(place := point_on_screen(page, other["x"], other["y"])))
    expect(page.locator("#hover")).to_contain_text(other["prompt"])
    page.mouse.click(*place)
    for text in other["prompt"], f"{other['gap']:.4f}", f"token {other['fork'] + 1}:":
        expect(page.locator("#card")).to_contain_text(text)
    expect(page.locator("#card .parting")).to_have_count(2)
    expect(page.locator("tr[aria-selected=true] .prompt")).to_have_text(other["prompt"])


def test_the_slider_gives_the_strata_of_export_which_sort_and_are_found(mapped, visit, tmp_path):
    page = visit(mapped[1])
    sort_by(page, "Stratum")
    for level in 0.5, 0.1:
        kdps.export(mapped[0], tmp_path / "r.jsonl", epsilon=level**2)
        strata = [json.loads(line)["stratum"] for line in (tmp_path / "r.jsonl").read_text().splitlines()]
        page.locator("#epsilon").fill(str(level))
        for name in "well", "barrier", "undecided":
            expect(page.locator("#legend li", has_text=name)).to_have_text(
                re.compile(f" {strata.count(name)}$")
            )
        expect(page.locator("#wells")).to_contain_text(f"{strata.count('well')} of 41")
        ordered = sorted(filter(None, strata), key=["well", "undecided", "barrier"].index)
        expect(cells(page, "Stratum")).to_contain_text(ordered[:30])
    page.fill("#search", "undecided")
    assert {at for at, name in enumerate(strata) if name == "undecided"} == set(numbers(page)) != set()


def test_the_view_survives_back_and_can_be_shared(mapped, visit):
    page = visit(mapped[1])
    expect(page.locator("#settings")).to_contain_text("--budget12")
    page.select_option("#colour", "size")
    expect(page.locator("#legend")).to_contain_text("from 35 6")
    page.fill("#search", "CAT 1")
    page.select_option("#colour", "<i>kind</i>")
    page.locator("#epsilon").fill("0.5")
    for is_descending in False, True:
        sort_by(page, "size")
        sizes = list(map(int, cells(page, "size").all_inner_texts()))
        assert sizes == sorted(sizes, reverse=is_descending)
    page.locator("#rows tr").nth(2).click()

    def shown(page):
        page.wait_for_selector("body[data-ready]")
        controls = [page.input_value(f"#{name}") for name in ("search", "colour", "epsilon")]
        return controls, [page.inner_text(f"#{name}") for name in ("rows", "legend", "card", "wells")]

    expected, state = shown(page), page.url.partition("#")[2]
    assert "<img src=x>" in expected[1][1]
    page.goto("about:blank")
    page.go_back()
    assert shown(page) == expected == shown(visit(mapped[1], state))
    page.goto(page.url.partition("#")[0] + "#tab=9&page=99&epsilon=x&sort=none&search=zzz")
    expect(page.locator("#count")).to_have_text("0 of 41 prompts")


def test_a_selected_row_is_marked_and_in_view_when_zoomed_and_in_3d(mapped, visit):
    run, page = mapped[0], visit(mapped[1])

    def select(rank):
        page.locator("#rows tr").nth(rank).click()
        page.click("#close")
        expect(page.locator("#detail")).to_be_hidden()
        return run[numbers(page)[rank]]

    page.evaluate("Plotly.relayout('plot', {'xaxis.range': [2, 2.2], 'yaxis.range': [2, 2.2]})")
    chosen = select(3)
    page.wait_for_function("plot._fullLayout.xaxis.range[0] < 1")
    page.wait_for_function(RINGED, arg=point_on_screen(page, chosen["x"], chosen["y"]))
    page.click("#relief")
    expect(page.locator("#plot .gl-container canvas").first).to_be_visible()
    page.wait_for_function(
        "x => Math.abs(plot.data.find(({name}) => name === 'selected').x[0] - x) < 1e-5", arg=select(5)["x"]
    )
    page.locator("#tabs button").last.click()
    expect(page.locator("#count")).to_have_text("1 prompt")


def test_on_a_phone_a_swipe_over_the_figure_scrolls(mapped, visit):
    page = visit(mapped[1], phone=True)
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert page.locator("#listing b:not(#count, #gaps b), main img, #listing i").count() == 0
    page.locator("#plot").scroll_into_view_if_needed()
    box, where = page.locator("#plot").bounding_box(), "[scrollY, plot._fullLayout.xaxis.range]"
    scrolled, zoom = page.evaluate(where)
    touches = page.context.new_cdp_session(page)
    for step, kind in enumerate(["touchStart", *["touchMove"] * 5, "touchEnd"]):
        points = [] if kind == "touchEnd" else [{"x": 150 + 4 * step, "y": box["y"] + 60 + 30 * step}]
        touches.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    page.wait_for_function(f"scrollY < {scrolled}")
    assert page.evaluate(where)[1] == zoom


@pytest.mark.parametrize("prompts", [["x", "y"], ["x", "y", "z"], ["{<b>a</b>} {b}"]])
def test_a_boundary_has_one_colour_and_a_name_for_each_answer(prompts, visit, tokenizer, tmp_path):
    slots = {"<b>a</b>": AWKWARD[1:], "b": "1:3"} if len(prompts) == 1 else None
    options = {"tokenizer": tokenizer, "resolution": 9, "max_new_tokens": 1, "progress": False}
    found = kdps.boundary(prompts, tiny_model(), out=tmp_path, slots=slots, **options)
    page, answers = visit(tmp_path), [visible(each["answer"]) or "(empty)" for each in found["answers"]]
    expect(page.locator("#findings")).to_contain_text("cut off at 1 token,")
    assert page.locator("#ground bdi").all_text_contents()[: len(answers)] == answers
    colours = page.locator("#ground .dot").evaluate_all("dots => dots.map((dot) => dot.style.background)")
    assert len(set(colours)) == len(colours)
    # Each point has the colour of the ground under it.
    assert page.evaluate(
        """() => view.groups.every(([, colour, places]) => places.every((at) => {
            const {points: {x, y, height}, terrain, labels, colours, spans} = panel();
            const holds = ([from, to, , fill]) => from <= x[at] && x[at] <= to && fill === colour;
            if (spans) return Math.abs(height[at]) < 0.01 || spans.some(holds);
            const nearest = (values, to) => values.findIndex((value) => Math.abs(value - to) < 1e-4);
            return (colours[labels[nearest(terrain.y, y[at])]?.[nearest(terrain.x, x[at])]] ?? colour) === colour;
        }))"""
    )
    if slots:
        expect(page.locator("#plot .xtitle")).to_have_text("<b>a</b>")
        return
    if len(prompts) == 2:
        expect(page.locator("#plot .xtitle")).to_contain_text("t, from A")
    page.locator("#plot").scroll_into_view_if_needed()
    for name, prompt in zip("ABC", prompts, strict=False):
        box = page.locator("#plot .annotation-text", has_text=re.compile(f"^{name}$")).bounding_box()
        page.mouse.click(box["x"] + box["width"] / 2, box["y"] + 3)
        expect(page.locator("#card dd").first).to_have_text(prompt)
        page.click("#close")
        opacity = "points.getContext('2d').getImageData(...locator()(view.current), 1, 1).data[3]"
        assert page.evaluate(opacity) == 0  # No point is drawn over the letter.
    if len(prompts) == 3:
        page.click("#relief")
        page.wait_for_function("plot.data[0].facecolor?.every((colour) => panel().colours.includes(colour))")
        assert page.evaluate("plot.layout.scene.annotations.slice(-3).map(({text}) => text)") == list("ABC")


def test_a_comparison_filters_by_verdict_and_keeps_its_epsilon(measure, visit, tmp_path):
    models = {"old": tiny_model(), "new": tiny_model(seed=1)}
    runs = [
        measure(rows, choices="q,j", model=model, out=tmp_path / name)
        for (name, model), rows in zip(models.items(), (ROWS, ROWS[::-1]), strict=True)
    ]
    found = kdps.compare(runs, tmp_path / "out", projection="pca", epsilon=0.5)
    page = visit(tmp_path / "out")
    expect(page.locator("#method")).to_contain_text("the weights differ")
    assert found["changed"] * found["unchanged"]
    assert len(filtered(page, "changed")) == found["changed"]
    for verdict in "unchanged", "changed":
        page.fill("#search", verdict)
        expect(page.locator("#count")).to_have_text(f"{found[verdict]} of 41 prompts")
    prompt, *answers = (
        cells(page, name).last.inner_text() for name in ("Prompt", "Answer in old", "Answer in new")
    )
    assert answers == [next(r["best"] for r in run if visible(r["prompt"]) == prompt) for run in runs]

    wells = found["comparisons"][0]["measures"]["wells"]
    counts = [round(40 * wells[side]) for side in ("before", "after")]
    expect(page.locator("#wells")).to_contain_text(f"{counts[0]} in old, and {counts[1]} in new")
    for name, count in zip(models, counts, strict=True):
        page.locator("#tabs").get_by_role("button", name=name, exact=True).click()
        expect(page.locator("#wells")).to_contain_text(f"ε = 0.5: {count} of 41")


def test_a_label_is_literal_and_has_no_letter_without_a_glyph():
    assert label("$x$ é\x1b\U000e0100") == r"\$x\$ é\x1b\U000e0100"


def test_a_run_in_a_notebook(measure):
    run = measure(["<b>$x$</b>", ""])
    assert "&lt;b&gt;<span>$</span>x" in run._repr_html_()
    assert run.to_pandas()["status"].tolist() == ["exact", "error"]
    assert kdps.map(run)._repr_png_().startswith(b"\x89PNG")
