"""The exact plane on a page, in a browser."""

import pytest
from playwright.sync_api import expect

import kdps
from pages import is_within_the_width, numbers
from tiny import tiny_model

ROWS = [{"prompt": f"{n} cats {chr(97 + n)}", "y": "a", "kind": "ab"[n % 2]} for n in range(20)]
CHOICES = ["a", "<b>b</b>", "<i>c</i>"]


@pytest.fixture(scope="module")
def run(tokenizer, tmp_path_factory):
    options = {"choices": CHOICES, "target": "y", "chat": False, "progress": False}
    return kdps.answers(
        ROWS, tiny_model(), tokenizer=tokenizer, out=tmp_path_factory.mktemp("run"), **options
    )


@pytest.mark.parametrize("phone", [False, True])
def test_a_click_opens_the_points_card_and_a_search_hides_the_others(run, visit, phone):
    page = visit(run.path, phone=phone)
    points = page.locator("#plane .point:visible")
    expect(points).to_have_count(20)
    assert is_within_the_width(page, page.locator("#plane-picture"))
    expect(page.locator("#plane-picture .region")).to_have_text(CHOICES)
    page.fill("#search", "#7")
    expect(points).to_have_count(1)
    points.click(force=True)
    expect(page.locator("#title")).to_have_text("prompt #7")


def test_a_filter_applies_to_the_plane_too(run, visit):
    page = visit(run.path, "filter=close")
    expect(page.locator("#plane .point:visible")).to_have_count(len(numbers(page)))
    assert len(numbers(page)) < 20


def test_a_map_colours_its_points_by_a_column(run, visit, tmp_path):
    kdps.map(run, tmp_path, columns="kind", kind="contour")
    page = visit(tmp_path)
    page.select_option("#plane-colour", "kind")
    expect(page.locator("#plane-legend")).to_contain_text("a (10)b (10)")


def test_a_diff_has_arrows_to_each_rival(tokenizer, visit, tmp_path):
    rivals = [tiny_model(), tiny_model(seed=1)]
    kdps.diff(ROWS, tiny_model(), rivals, tokenizer=tokenizer, max_new_tokens=2, out=tmp_path, progress=False)
    page = visit(tmp_path)
    expect(page.locator("#plane-legend")).to_have_text("same (20)")
    page.select_option("#plane-layer", index=1)
    expect(page.locator("#plane .arrow")).to_have_count(20)
    expect(page.locator("#plane-legend")).to_contain_text("changed")
