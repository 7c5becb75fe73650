"""report.html in a real Chromium."""

import json
import re
import shlex

import pytest
from playwright.sync_api import expect

import kdps
from kdps.api import touring
from kdps.escaping import visible
from kdps.report.figures import label
from kdps.report.numbers import ratio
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


def cells(page, name):
    return page.locator("#rows").locator(f"td[data-name={json.dumps(name)}]")


def sort_by(page, name):
    page.locator("#head").get_by_role("button", name=name, exact=True).click()


def test_findings_and_the_table_lead_and_a_click_moves_nothing(mapped, visit):
    run, page = mapped[0], visit(mapped[1])
    closest = min((r for r in run if r["gap"] is not None), key=lambda r: r["gap"])
    expect(page.locator("#findings li").first).to_contain_text(f"{ratio(closest['gap'])} times as likely")
    expect(page.get_by_text("close to changing its answer")).to_be_in_viewport()
    expect(page.locator("#caption")).to_contain_text("means little")
    assert page.locator("#parts > *").first.get_attribute("id") == "listing"
    gaps = [0, 0.003, 0.1, 0.18, 2.29, 2.31, 9, 20]
    assert page.evaluate("gaps => gaps.map(ratio)", gaps) == list(map(ratio, gaps))

    row = page.locator("#rows tr").last
    row.scroll_into_view_if_needed()
    before, chosen = row.bounding_box(), run[int(cells(page, "#").last.inner_text())]
    row.click()
    assert row.bounding_box() == before
    expect(page.locator("#detail")).to_be_in_viewport()

    page.locator("#plot").scroll_into_view_if_needed()
    page.wait_for_function(RINGED, arg=point_on_screen(page, chosen["x"], chosen["y"]))
    other = max((r for r in run if r["prompt"].startswith("the cat")), key=lambda r: r["gap"])
    page.mouse.move(*(place := point_on_screen(page, other["x"], other["y"])))
    expect(page.locator("#hover")).to_contain_text(other["prompt"])
    expect(page.locator("#card")).to_contain_text(f"#{chosen['index']},")
    page.mouse.click(*place)
    for text in other["prompt"], f"{other['gap_low']:.4f}", f"token {other['fork'] + 1}:":
        expect(page.locator("#card")).to_contain_text(text)
    expect(page.locator("#card mark")).to_have_count(2)
    expect(page.locator("tr[aria-selected=true] .prompt")).to_have_text(other["prompt"])


def test_the_keyboard_moves_selects_and_leaves(mapped, visit):
    page = visit(mapped[1])
    page.locator("#head button").last.focus()
    for key in "Tab", "ArrowDown", "ArrowDown", "ArrowUp", "Enter":
        page.keyboard.press(key)
    second = page.locator("#rows tr").nth(1)
    expect(second).to_be_focused()
    expect(second).to_have_attribute("aria-selected", "true")
    expect(second).to_have_css("outline-style", "solid")
    page.keyboard.press("End")
    expect(page.locator("#page")).to_have_text("3 / 3")
    expect(page.locator("#rows tr").last).to_be_focused()
    page.keyboard.press("Tab")
    expect(page.locator("#rows :focus")).to_have_count(0)


def test_the_slider_gives_the_strata_of_export_and_keeps_the_order_by_side(mapped, visit, tmp_path):
    page = visit(mapped[1])
    sort_by(page, "Side")
    for level in 0.5, 0.1:
        kdps.export(mapped[0], tmp_path / "r.jsonl", epsilon=level**2)
        strata = [json.loads(line)["stratum"] for line in (tmp_path / "r.jsonl").read_text().splitlines()]
        page.locator("#epsilon").fill(str(level))
        for name in "well", "barrier", "undecided":
            expect(page.locator("#legend li", has_text=name)).to_have_text(
                re.compile(f" {strata.count(name)}$")
            )
        expect(page.locator("#closeness")).to_contain_text(f"{strata.count('well')} of 41")
        ordered = sorted(filter(None, strata), key=["well", "undecided", "barrier"].index)
        expect(cells(page, "Side")).to_contain_text(ordered[:15])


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
        return controls, [page.inner_text(f"#{name}") for name in ("rows", "legend", "card", "closeness")]

    expected, state = shown(page), page.url.partition("#")[2]
    assert "<img src=x>" in expected[1][1]
    page.goto("about:blank")
    page.go_back()
    assert shown(page) == expected == shown(visit(mapped[1], state))
    page.goto(page.url.partition("#")[0] + "#run=9&page=99&epsilon=x&sort=none&search=zzz")
    expect(page.locator("#count")).to_have_text("0 of 41 prompts")


def test_a_selected_row_is_marked_and_in_view_when_zoomed_and_in_3d(mapped, visit):
    run, page = mapped[0], visit(mapped[1])
    page.evaluate("Plotly.relayout('plot', {'xaxis.range': [2, 2.2], 'yaxis.range': [2, 2.2]})")
    page.locator("#rows tr").nth(3).click()
    chosen = run[int(cells(page, "#").nth(3).inner_text())]
    page.wait_for_function("plot._fullLayout.xaxis.range[0] < 1")
    page.wait_for_function(RINGED, arg=point_on_screen(page, chosen["x"], chosen["y"]))
    page.click("#relief")
    expect(page.locator("#plot .gl-container canvas").first).to_be_visible()
    page.locator("#rows tr").nth(5).click()
    x = run[int(cells(page, "#").nth(5).inner_text())]["x"]
    page.wait_for_function(
        "x => Math.abs(plot.data.find(({name}) => name === 'selected').x[0] - x) < 1e-5", arg=x
    )
    page.locator("#runs button").last.click()
    expect(page.locator("#count")).to_have_text("1 prompt")


def test_on_a_phone_text_stays_text_rows_show_their_answers_and_a_swipe_scrolls(mapped, visit):
    page = visit(mapped[1], "sort=%23", phone=True)
    assert cells(page, "Prompt").all_inner_texts()[:7] == [*AWKWARD, r"\x1b[2J\u202e"]
    assert page.locator("#listing b, main img, #listing i").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    for name in "Prompt", "Best response", "Runner-up", "Gap":
        box = cells(page, name).first.bounding_box()
        assert box["x"] + box["width"] <= 390
    page.locator("#rows tr").nth(4).tap()
    expect(page.locator("#card")).to_be_in_viewport()
    page.reload()  # As when the address is shared.
    page.wait_for_selector("body[data-ready]")
    expect(page.locator("#card")).to_be_in_viewport()
    page.keyboard.press("Escape")
    expect(page.locator("#card")).to_be_hidden()
    page.locator("#rows tr").nth(4).tap()
    page.locator("#close").tap()

    page.locator("#plot").scroll_into_view_if_needed()
    box, where = page.locator("#plot").bounding_box(), "[scrollY, plot._fullLayout.xaxis.range]"
    scrolled, zoom = page.evaluate(where)
    touches = page.context.new_cdp_session(page)
    for step, kind in enumerate(["touchStart", *["touchMove"] * 5, "touchEnd"]):
        points = [] if kind == "touchEnd" else [{"x": 150 + 4 * step, "y": box["y"] + 60 + 30 * step}]
        touches.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    page.wait_for_function(f"scrollY < {scrolled}")
    assert page.evaluate(where)[1] == zoom


def test_a_trace_shows_its_whole_response_and_the_search_covers_it(visit, tokenizer, tmp_path):
    rows = [
        {"prompt": "ask", "reply": "the cat sat on the mat. " * 20 + "finale"},
        {"prompt": "x", "reply": "no"},
    ]
    model = tiny_model(max_position_embeddings=512)
    run = kdps.trace(rows, model, tokenizer=tokenizer, response="reply", progress=False)
    kdps.map(run, tmp_path, kind="heatmap", projection="pca")
    page, record = visit(tmp_path, "search=finale"), run[0]
    expect(cells(page, "Prompt")).to_have_text(["ask"])
    tokens = page.locator("#trace > :not(.rival)")
    assert "".join(tokens.all_text_contents()) == record["response"]
    assert page.locator("#trace .effect-1").count() == sum(each["gap"] < 0.1 for each in record["trace"])
    weakest = record["trace"][record["position"]]
    assert page.locator("#trace .weakest").text_content() == weakest["text"]
    assert page.locator("#trace .rival").text_content() in map(
        visible, [weakest["best"], weakest["runner_up"]]
    )
    folded = page.locator(".folded").first.bounding_box()["height"]
    page.get_by_role("button", name="Show all").first.click()
    assert page.locator("#trace").locator("..").bounding_box()["height"] > folded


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
            const {points: {x, y, gap}, terrain, labels, colours, spans} = panel();
            const holds = ([from, to, , fill]) => from <= x[at] && x[at] <= to && fill === colour;
            if (spans) return gap[at] < 0.01 || spans.some(holds);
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
        opacity = "points.getContext('2d').getImageData(...locator()(view.current), 1, 1).data[3]"
        assert page.evaluate(opacity) == 0  # No point is drawn over the letter.
    if len(prompts) == 3:
        page.click("#relief")
        page.wait_for_function("plot.data[0].facecolor?.every((colour) => panel().colours.includes(colour))")
        assert page.evaluate("plot.layout.scene.annotations.slice(-3).map(({text}) => text)") == list("ABC")


def test_a_comparison_filters_by_verdict_and_keeps_its_epsilon_and_selection(measure, visit, tmp_path):
    models = {"old": tiny_model(), "new": tiny_model(seed=1)}
    runs = [
        measure(rows, choices="q,j", model=model, out=tmp_path / name)
        for (name, model), rows in zip(models.items(), (ROWS, ROWS[::-1]), strict=True)
    ]
    found = kdps.compare(runs, tmp_path / "out", projection="pca", epsilon=0.5)
    page = visit(tmp_path / "out")
    expect(page.locator("#method")).to_contain_text("the weights differ")
    assert found["changed"] * found["unchanged"]
    for verdict in "changed", "unchanged":
        page.fill("#search", verdict)
        expect(page.locator("#count")).to_have_text(f"{found[verdict]} of 41 prompts")
    page.fill("#search", "")
    page.select_option("#verdict", "changed")
    expect(page.locator("#count")).to_have_text(f"{found['changed']} of 41 prompts")
    page.locator("#rows tr").last.click()
    prompt, *answers = (
        cells(page, name).last.inner_text() for name in ("Prompt", "Answer in old", "Answer in new")
    )
    assert answers == [next(r["best"] for r in run if visible(r["prompt"]) == prompt) for run in runs]

    wells = found["comparisons"][0]["measures"]["wells"]
    counts = [round(40 * wells[side]) for side in ("before", "after")]
    expect(page.locator("#closeness")).to_contain_text(f"{counts[0]} in old, and {counts[1]} in new")
    for name, count in zip(models, counts, strict=True):
        page.locator("#runs").get_by_role("button", name=name, exact=True).click()
        expect(page.locator("#closeness")).to_contain_text(re.compile(f"{count} of 41 .* ε = 0.5"))
        expect(page.locator("tr[aria-selected=true] .prompt")).to_have_text(prompt)


def test_the_demo_ends_in_one_page_with_three_findings_and_a_command(
    cli, visit, tokenizer, tmp_path, monkeypatch
):
    tiny_model(max_position_embeddings=256).save_pretrained(tmp_path / "model")
    tokenizer.save_pretrained(tmp_path / "model")
    for name, small in {"RESOLUTION": 5, "FLIPPED": 2, "_ENDING": {"max_new_tokens": 1}}.items():
        monkeypatch.setattr(touring, name, small)
    code, printed, _ = cli("demo", "--model", tmp_path / "model", "--out", tmp_path / "my tour")
    page = visit(tmp_path / "my tour")
    findings = page.locator("#findings li:not(.warning)").all_inner_texts()
    assert (code, len(findings)) == (0, 3)
    assert all("".join(finding.split()) in "".join(printed.split()) for finding in findings)
    expect(cells(page, "Prompt").first).not_to_contain_text("Emma")  # The examples that all prompts share.
    for part, sign in enumerate([".odds", "#words", "#ground li"]):
        page.locator("#runs button").nth(part).click()
        expect(page.locator(sign).first).to_be_visible()
    page.go_back()
    expect(page.locator("#words")).to_be_visible()
    page.fill("#search", "Emma")
    expect(page.locator("#count")).to_have_text("0 of 2 prompts")
    _, *following = shlex.split(printed[printed.rindex("  kdps ") :].replace("\\\n", ""))
    assert cli(*following, "--model", tmp_path / "model", "--dry-run")[0] == 0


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
    expect(page.locator("#findings")).to_contain_text("With several tries: pass@2")
    expect(page.locator("#rows tr", has_text="the cat")).to_contain_text(
        f"{round(run[0]['p_right'], 4)}above 0.01"
    )


def test_a_flip_is_marked_in_its_prompt_with_both_answers_and_the_words(visit, tokenizer, tmp_path):
    options = {"choices": ["on", "in"], "edits": "case", "max_edits": 1, "progress": False}
    run = kdps.flip(["the <b>cat</b> sat down", "ran in", ""], tiny_model(), tokenizer=tokenizer, **options)
    kdps.map(run, tmp_path, kind="heatmap", projection="pca")
    page, record = visit(tmp_path), run[0]
    page.locator("#rows tr", has_text="cat").click()
    expect(page.locator("#flip")).to_have_text(record["flip_prompt"])
    marked = [record["flip_prompt"][mark["start"] : mark["end"]] for mark in record["flip_marks"]]
    expect(page.locator("#flip mark")).to_have_text(marked)
    expect(page.locator("#detail")).to_contain_text(f'It gives"{record["flip_best"]}"')
    expect(page.locator("#words span")).to_have_text([word["text"] for word in record["words"]])
    assert page.locator("#words .effect-1").count() == sum(
        (w["effect"] or 0) < -record["gap"] for w in record["words"]
    )
