"""Reading report.html, with or without a browser."""

import json
import re

AWKWARD = [
    "</script><script>alert(1)</script>",
    "<b>bold</b> &amp;",
    "$x$ {{data}}",
    "[red]",
    "猫です",
    "שלום עולם",
]


def first_panel(folder):
    page = (folder / "report.html").read_text("utf-8")
    return json.loads(re.search(r'type="application/json">(.*?)</script>', page)[1])[0]


def cells(page, name):
    return page.locator("#rows").locator(f"td[data-name={json.dumps(name, ensure_ascii=False)}]")


def numbers(page):
    """Of the prompts in the table, in its order."""
    return [int(text.lstrip("#")) for text in cells(page, "#").all_inner_texts()]


def part(page, label):
    return page.locator("#card").locator(f"[data-part={json.dumps(label)}] dd")


def sort_by(page, name):
    page.locator("#head").get_by_role("button", name=name, exact=True).click()


def filtered(page, mark):
    """The prompts with that mark, which its count at the top must agree with."""
    page.locator(f"#filters [data-filter={json.dumps(mark)}]").click()
    found = numbers(page)
    assert f"{len(found)} {mark}" in page.locator("#counts a").all_inner_texts()
    assert all(mark in text for text in cells(page, "Marks").all_inner_texts())
    page.locator("#filters button").first.click()
    return set(found)


def is_within_the_width(page, locator):
    boxes = [each.bounding_box() for each in locator.all()]
    return bool(boxes) and all(
        0 <= box["x"] <= box["x"] + box["width"] <= page.viewport_size["width"] for box in boxes
    )
