"""The function that constructs a decision boundary."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from kdps.api.drawing import PictureFormat, draw_boundary, picture_formats
from kdps.api.reading import StrPath
from kdps.errors import KdpsError
from kdps.settings.request import request_for
from kdps.settings.view import View
from kdps.store.slices import POINTS, Slice

MOST_RESOLUTION = 1025


def boundary(
    prompts: str | Sequence[str],
    model: Any,
    *,
    out: StrPath,
    slots: Mapping[str, Any] | None = None,
    resolution: int | None = None,
    epsilon: float | None = None,
    format: PictureFormat | Sequence[PictureFormat] = "png",
    tokenizer: Any = None,
    progress: bool = True,
    **options: Any,
) -> dict[str, Any]:
    """Find where the best response changes, and write its picture, report and data to `out`.

    Args:
        prompts: Two prompts for the line between them, three for their plane, or one template.
        slots: For a template: one or two names, each with a list or a range such as "0:100".
        resolution: Points along each axis: by default 65 on a line, 129 on a plane, and at most 65 or 33 for
            the ranges of one or two slots.
        epsilon: The potential whose isohypse is drawn, instead of a few round ones.
        **options: The options of `kdps boundary`. The other arguments are those of `measure`.

    Returns:
        What `kdps boundary --json` prints, and the `figure`.
    """
    from kdps.explore.boundary.line import search_line
    from kdps.explore.boundary.plane import search_plane, search_template
    from kdps.explore.boundary.slots import slot_axes
    from kdps.prompts.sources import read_prompts
    from kdps.report.progress import ProgressBar
    from kdps.runner.pipeline import prepared
    from kdps.store.files import check_owned

    settings, selection, runtime = request_for("boundary", options)
    texts, folder = [prompts] if isinstance(prompts, str) else list(prompts), Path(out)
    epsilon, formats = View(epsilon=epsilon).epsilon, picture_formats(format)
    points = _resolution(texts, slots or {}, resolution)
    axes = slot_axes(texts[0], slots or {}, points) if len(texts) == 1 else []
    if settings.choices_column is not None:
        raise KdpsError("One choice is no contest. Give two or more, as --choices A,B.")
    if runtime.server is not None and len(texts) > 1:
        raise KdpsError(
            "A server takes no input embeddings, so it can't go between prompts. "
            "Give one template with --slot, or leave out --server."
        )
    request = json.dumps([points, axes, settings.budget])
    check_owned(folder, POINTS, "boundary")
    with ProgressBar(shown=progress) as bar:
        anchors = read_prompts(texts, selection, bar.notify)
        with prepared(folder / POINTS, anchors, model, tokenizer, settings, runtime, bar) as ready:
            from kdps.explore.boundary.probe import Probe

            probe = Probe(*ready, anchors, bar)
            if probe.is_complete and _stored_request(folder) == request:
                found = Slice.read(folder)
            elif axes:
                found = search_template(probe, texts[0], axes)
            elif len(texts) == 2:
                found = search_line(probe, texts, points, probe.mixture.alignment)
            else:
                found = search_plane(probe, texts, probe.mixture.corners(), points, probe.mixture.alignment)
    replace(found, request=request).write(folder)
    return draw_boundary(folder, folder, epsilon, formats)


def _stored_request(folder: Path) -> str | None:
    try:
        return Slice.read(folder).request
    except KdpsError:
        return None


def _resolution(texts: Sequence[Any], slots: Mapping[str, Any], given: int | None) -> int:
    if not 1 <= len(texts) <= 3 or not all(isinstance(text, str) and text.strip() for text in texts):
        raise KdpsError("Give two or three prompts, or one template, each as text in quotes and none empty.")
    if slots and len(texts) > 1:
        raise KdpsError("--slot fills one template. Give a single prompt, or leave it out.")
    if given is None:
        return 129 if len(texts) == 3 else 33 if len(slots) == 2 else 65
    if not isinstance(given, int) or not 2 <= given <= MOST_RESOLUTION:
        raise KdpsError(f"--resolution must be a whole number from 2 to {MOST_RESOLUTION:,}, not {given!r}.")
    return given
