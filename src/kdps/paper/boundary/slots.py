"""A template's slots, and the search over their values."""

import re
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from difflib import SequenceMatcher
from itertools import count, pairwise, product

from kdps.errors import KdpsError
from kdps.options.parsing import parse_choices
from kdps.paper.boundary.probe import Probe
from kdps.paper.boundary.regions import answer, wording
from kdps.store.slices import Axis, Crossing, Slice, Spot

MOST_PROMPTS = 100_000
_NUMBER = r"\s*(-?\d{1,15}(?:\.\d{1,9})?)\s*"
_RANGE = re.compile(rf"{_NUMBER}(?::|\.\.){_NUMBER}(?::{_NUMBER})?")


def slot_axes(template: str, slots: Mapping[str, str | Iterable[str | float]], resolution: int) -> list[Axis]:
    if not 1 <= len(slots) <= 2:
        raise KdpsError(
            "One prompt is a template, and needs one or two slots, such as --slot age=1:90 for {age}."
        )
    for name in slots:
        if f"{{{name}}}" not in template:
            raise KdpsError(f"The template has no {{{name}}}. Put that where the slot's values go.")
    axes = [_axis(name, values, resolution) for name, values in slots.items()]
    if len(axes) == 2:
        _check_size(len(axes[0].positions) * len(axes[1].positions))
    return axes


def fill(template: str, values: Mapping[str, str]) -> str:
    """Fill the template's slots. Other braces, in the template or in a value, stay as they are."""
    pattern = "|".join(re.escape(f"{{{name}}}") for name in values)
    return re.sub(pattern, lambda match: values[match[0][1:-1]], template)


def word_walk(start: str, end: str) -> list[str]:
    """Prompts from `start` to `end` that replace, add or remove one word at a time, in order."""
    old, new = (re.findall(r"\s*\S+|\s+\Z", text) for text in (start, end))
    walk = [start]
    for kind, i, i_end, j, j_end in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        if kind == "equal":
            continue
        for done in range(1, max(i_end - i, j_end - j) + 1):
            walk.append("".join(new[: min(j + done, j_end)] + old[min(i + done, i_end) :]))
    return walk


def _axis(name: str, given: str | Iterable[str | float], resolution: int) -> Axis:
    span = _RANGE.fullmatch(given) if isinstance(given, str) else None
    if span:
        numbers = _numbers(name, Decimal(span[1]), Decimal(span[2]), span[3], resolution)
        positions = [float((number - numbers[0]) / (numbers[-1] - numbers[0])) for number in numbers]
        return Axis(name, positions, [f"{number:f}" for number in numbers])
    if isinstance(given, Iterable) and not isinstance(given, str):
        given = list(given)
    try:
        values = parse_choices(given)
    except KdpsError as error:
        raise KdpsError(f"The slot {name}: {error}") from error
    if len(values) < 2:
        raise KdpsError(
            f"The slot {name} needs a range such as 0:100 or 0:1:0.05, or a list such as cat,dog."
        )
    _check_size(len(values))
    positions = [(at + 0.5) / len(values) for at in range(len(values))]
    return Axis(name, positions, list(values), continuous=False)


def _numbers(
    name: str, low: Decimal, high: Decimal, given_step: str | None, resolution: int
) -> Sequence[Decimal]:
    """A range's values. The default step is the finest round one that gives at most `resolution`.

    It has no more decimals than the range's ends.
    """
    if high <= low or (given_step is not None and Decimal(given_step) <= 0):
        raise KdpsError(
            f"The range of {name} must rise, by a step above 0. Write it as LOW:HIGH or LOW:HIGH:STEP."
        )
    unit = Decimal(1).scaleb(int((high - low).as_tuple().exponent))
    steps = (unit * digit * 10**power for power in count() for digit in (1, 2, 5))
    fitting = (step for step in steps if high - low <= step * (resolution - 1))
    step = Decimal(given_step) if given_step else next(fitting)
    whole_steps = int((high - low) / step)
    _check_size(whole_steps + 1)
    numbers = [low + at * step for at in range(whole_steps + 1)]
    return numbers if numbers[-1] == high else [*numbers, high]


def _check_size(prompts: int) -> None:
    if prompts > MOST_PROMPTS:
        raise KdpsError(
            f"The slots make {prompts:,} prompts, and the limit is {MOST_PROMPTS:,}. Use larger steps."
        )


def search_template(probe: Probe, template: str, axes: list[Axis]) -> Slice:
    """Measure every prompt, as a model may treat near values differently. Corners are anchors."""
    cells = list(product(*(zip(axis.positions, axis.values or (), strict=True) for axis in axes)))
    values = [{axis.name: value for axis, (_, value) in zip(axes, cell, strict=True)} for cell in cells]
    results = probe.measure([fill(template, each) for each in values])
    spots = [
        Spot(r.index, *(position for position, _ in cell)) for r, cell in zip(results, cells, strict=True)
    ]
    anchors = {
        ", ".join(f"{name}={value}" for name, value in each.items()): spot
        for each, spot in zip(values, spots, strict=True)
        if all(
            at in (axis.positions[0], axis.positions[-1]) for at, axis in zip(spot[1:], axes, strict=False)
        )
    }
    steps = pairwise(zip(cells, results, strict=True)) if len(axes) == 1 else ()
    crossings: list[Crossing] = [
        {
            "t": (start + end) / 2,
            "gap": None,
            "before": wording(before),
            "after": wording(after),
            "proven": before.is_proven and after.is_proven,
            "between": [first, second],
        }
        for (((start, first),), before), (((end, second),), after) in steps
        if answer(before) != answer(after)
    ]
    return Slice("template", [template], axes, spots, anchors, crossings=crossings)
