"""report.html in a real Chromium."""

import json
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

import kdps
from kdps.report.figures import label
from tiny import tiny_model

AWKWARD = [
    "</script><script>alert(1)</script>",
    "<b>bold</b> &amp;",
    "$x$ {{data}}",
    "[red]",
    "猫です",
    "שלום עולם",
]
ROWS = [
    {"prompt": prompt, "<i>kind</i>": "<img src=x>" if at % 2 else "plain", "size": at}
    for at, prompt in enumerate([*AWKWARD, "\x1b[2J\u202e", *(f"the cat {n}" for n in range(33)), ""])
]
RINGED = """([x, y]) => {
    const canvas = document.getElementById("points"), box = canvas.getBoundingClientRect();
    const inked = (dx, dy) => canvas.getContext("2d").getImageData(x - box.x + dx, y - box.y + dy, 1, 1).data[3] > 200;
    return inked(9, 0) && inked(-9, 0) && inked(0, 9) && inked(0, -9);
}"""
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if path is None:
        pytest.skip("Chromium is not installed.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=[*QUIET, "--enable-unsafe-swiftshader"])


@pytest.fixture
def visit(browser):
    """Opens a report. The test fails on any console error, dialog or request."""
    page, troubles = browser.new_page(viewport={"width": 1280, "height": 900}), []
    page.on("console", lambda message: message.type == "error" and troubles.append(message.text))
    page.on(
        "request",
        lambda request: request.url.startswith(("file:", "data:", "blob:")) or troubles.append(request),
    )
    for event in "pageerror", "dialog":
        page.on(event, lambda trouble: troubles.append(trouble))

    def open_report(folder):
        page.goto((folder / "report.html").as_uri())
        page.wait_for_selector("body[data-ready]")
        return page

    yield open_report
    page.close()
    assert troubles == []


@pytest.fixture
def mapped(measure, tmp_path):
    run = measure(ROWS, budget=12)
    kdps.map([run, measure(["only"])], tmp_path, kind="heatmap", projection="pca")
    return run


def point_on_screen(page, x, y):
    return page.evaluate(
        """([x, y]) => {
            const plot = document.getElementById("plot"), box = plot.getBoundingClientRect();
            const {xaxis, yaxis} = plot._fullLayout;
            return [box.x + xaxis._offset + xaxis.l2p(x), box.y + yaxis._offset + yaxis.l2p(y)];
        }""",
        [x, y],
    )


def test_hover_and_click_show_a_prompt_and_find_its_row(mapped, visit, tmp_path):
    page = visit(tmp_path)
    record = max((r for r in mapped if r["prompt"].startswith("the cat")), key=lambda r: r["gap"])
    page.mouse.move(*(place := point_on_screen(page, record["x"], record["y"])))
    for text in record["prompt"], f"{record['gap_low']:.4f} to", f"token {record['fork'] + 1}:":
        expect(page.locator("#detail")).to_contain_text(text)
    expect(page.locator("#detail mark")).to_have_count(2)
    page.mouse.click(*place)
    expect(page.locator("tr[aria-selected=true] .prompt")).to_have_text(record["prompt"])
    expect(page.locator("#page")).to_have_text("2 / 2")

    row = page.locator("#rows tr").nth(1)
    row.click()
    other = mapped[int(row.locator("td").first.inner_text())]
    assert page.evaluate(RINGED, point_on_screen(page, other["x"], other["y"]))
    expect(page.locator("#detail")).to_contain_text(f"#{other['index']}")


def test_the_slider_gives_the_strata_of_export(mapped, visit, tmp_path):
    page = visit(tmp_path)
    for level in 0.1, 0.5:
        kdps.export(mapped, tmp_path / "r.jsonl", epsilon=level**2)
        strata = [json.loads(line)["stratum"] for line in (tmp_path / "r.jsonl").read_text().splitlines()]
        page.locator("#epsilon").fill(str(level))
        for name in "well", "barrier", "undecided":
            expect(page.locator("#legend li", has_text=name)).to_have_text(f"{name} {strata.count(name)}")


def test_search_sorting_colours_and_views(mapped, visit, tmp_path):
    page = visit(tmp_path)
    expect(page.locator("#caption")).to_contain_text("shuffled")
    expect(page.locator("#settings")).to_contain_text("--budget12")
    page.fill("#search", "CAT 31")
    expect(page.locator("#rows .prompt").first).to_have_text("the cat 31")
    page.fill("#search", "nothing like this")
    expect(page.locator("#count")).to_have_text("0 of 41 prompts")
    page.fill("#search", "")
    for first in "0", "40":
        page.get_by_role("button", name="size").click()
        expect(page.locator("#rows td").first).to_have_text(first)
    page.select_option("#colour", label="<i>kind</i>")
    expect(page.locator("#legend")).to_contain_text("<img src=x> 20")
    page.select_option("#colour", label="size")
    expect(page.locator("#legend")).to_contain_text("from 35 6")
    page.click("#relief")
    expect(page.locator("#plot .gl-container canvas").first).to_be_visible()
    page.select_option("#run", index=1)
    expect(page.locator("#count")).to_have_text("1 prompt")


def test_text_stays_text_and_a_phone_needs_no_sideways_scrolling(mapped, visit, tmp_path):
    page = visit(tmp_path)
    page.get_by_role("button", name="#").click()
    assert page.locator("#rows .prompt").all_inner_texts()[:7] == [*AWKWARD, r"\x1b[2J\u202e"]
    assert page.locator("main b, main img, main i").count() == 0
    page.set_viewport_size({"width": 375, "height": 700})
    page.wait_for_function("document.documentElement.scrollWidth <= 375")


@pytest.mark.parametrize("prompts", [["x", "y"], ["x", "y", "z"], ["{<b>a</b>} {b}"]])
def test_a_boundary_has_a_report_too(prompts, visit, tokenizer, tmp_path):
    slots = {"<b>a</b>": AWKWARD[1:], "b": "1:3"} if len(prompts) == 1 else None
    options = {"tokenizer": tokenizer, "resolution": 9, "choices": "<b>,$x$", "progress": False}
    found = kdps.boundary(prompts, tiny_model(), out=tmp_path, slots=slots, **options)
    page = visit(tmp_path)
    expect(page.locator("#tiles")).to_contain_text(f"regions{found['regions']}")
    expect(
        page.locator("#plot .annotation-text", has_text=found["answers"][0]["answer"]).first
    ).to_be_visible()
    if slots:
        expect(page.locator("#plot .xtitle")).to_have_text("<b>a</b>")
    page.locator("#epsilon").press("End")
    expect(page.locator("#legend")).to_contain_text("well")
    if len(prompts) != 2:
        page.click("#relief")
        expect(page.locator("#plot .gl-container canvas").first).to_be_visible()


def test_a_comparison_lists_the_changed_answers_first(measure, visit, tmp_path):
    runs = [measure(ROWS, choices="yes,no", model=tiny_model(seed=seed)) for seed in (0, 1)]
    found = kdps.compare(runs, tmp_path, projection="pca")
    page = visit(tmp_path)
    expect(page.locator("#legend li").filter(has_text=re.compile("^changed"))).to_have_text(
        f"changed {found['changed']}"
    )
    index, _, _, _, verdict, before, after = (
        page.locator("#rows tr").first.locator("td").all_inner_texts()[:7]
    )
    assert [verdict, before, after] == ["changed", *(run[int(index)]["best"] for run in runs)]
    page.select_option("#run", index=2)
    expect(page.locator("#head")).to_contain_text("Runner-up")


def test_a_label_is_literal_and_has_no_letter_without_a_glyph():
    assert label("$x$ é\x1b\U000e0100") == r"\$x\$ é\x1b\U000e0100"


def test_a_run_in_a_notebook(measure):
    run = measure(["<b>$x$</b>", ""])
    assert "&lt;b&gt;<span>$</span>x" in run._repr_html_()
    assert run.to_pandas()["status"].tolist() == ["exact", "error"]
    assert kdps.map(run)._repr_png_().startswith(b"\x89PNG")


def test_a_prompts_answers_are_bars_with_both_intervals(visit, tokenizer, tmp_path):
    def rule(text, row):
        return AWKWARD[len(text) % 2]

    options = {"answer": rule, "max_new_tokens": 4, "width": 0.2, "progress": False}
    run = kdps.answers(["the cat", "x", ""], tiny_model(), tokenizer=tokenizer, **options)
    kdps.map(run, tmp_path, kind="heatmap", projection="pca")
    page = visit(tmp_path)
    page.locator("#rows tr", has_text="the cat").click()
    for bar, each in zip(page.locator(".odds").all(), run[0]["answers"], strict=True):
        expect(bar.locator(".name")).to_have_text(f'"{each["answer"]}"')
        track = bar.locator(".track").bounding_box()
        for part, ends in [
            ("share", (0, each["p"])),
            ("likely", (each["low"], each["high"])),
            ("proven", (each["proven_low"], each["proven_high"])),
        ]:
            box = bar.locator(f".{part}").bounding_box()
            drawn = [(box["x"] + side - track["x"]) / track["width"] for side in (0, box["width"])]
            assert drawn == pytest.approx(ends, abs=0.01)


def test_the_report_of_answers_shows_how_likely_each_prompt_is_right(visit, tokenizer, tmp_path):
    rows = [{"prompt": "the cat", "right": "yes"}, {"prompt": "x", "right": "no"}]
    options = {"answer": "contains:[aeiou]", "target": "right", "threshold": 0.01, "max_new_tokens": 2}
    run = kdps.answers(rows, tiny_model(), tokenizer=tokenizer, progress=False, **options)
    kdps.map(run, tmp_path, kind="heatmap", projection="pca")
    page = visit(tmp_path)
    expect(page.locator("#tiles")).to_contain_text(f"{(run[0]['p_right'] + run[1]['p_right']) / 2:.1%}")
    expect(page.locator("#findings")).to_contain_text("pass@10")
    expect(page.locator("#rows tr", has_text="the cat")).to_contain_text(
        f"{round(run[0]['p_right'], 4)}above 0.01"
    )


def test_a_flip_is_marked_in_its_prompt_with_both_answers_and_the_words(visit, tokenizer, tmp_path):
    options = {"choices": ["on", "in"], "edits": "case", "max_edits": 1, "progress": False}
    run = kdps.flip(["the <b>cat</b> sat", "ran in", ""], tiny_model(), tokenizer=tokenizer, **options)
    kdps.map(run, tmp_path, kind="heatmap", projection="pca")
    page, record = visit(tmp_path), run[0]
    page.locator("#rows tr", has_text="cat").click()
    expect(page.locator("#flip")).to_have_text(record["flip_prompt"])
    marked = [record["flip_prompt"][mark["start"] : mark["end"]] for mark in record["flip_marks"]]
    expect(page.locator("#flip mark")).to_have_text(marked)
    expect(page.locator("#detail")).to_contain_text(f'It gives"{record["flip_best"]}"')
    expect(page.locator("#words span")).to_have_text([word["text"] for word in record["words"]])
    assert page.locator("#words .effect-1").count() == sum(
        w["effect"] < -record["gap"] for w in record["words"]
    )
