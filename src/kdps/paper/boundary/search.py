"""Chooses the search that suits the prompts, and resumes one that is stored."""

import json
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path

from kdps.errors import KdpsError
from kdps.options.groups import Selection
from kdps.paper.boundary.line import search_line
from kdps.paper.boundary.plane import search_plane
from kdps.paper.boundary.slots import fill, search_template, slot_axes
from kdps.paper.boundary.stored_probe import StoredProbe
from kdps.paper.options import BoundaryOptions
from kdps.prompts.sources import read_prompts
from kdps.questions.answers.options import USUAL_WIDTH
from kdps.questions.opened import AnyModel, spec_for
from kdps.report.progress import ProgressBar
from kdps.runner.backlog import Observer
from kdps.runner.pipeline import prepared
from kdps.runner.spec import ModelSpec
from kdps.store.files import check_owned
from kdps.store.slices import POINTS, Slice


def find_boundary(texts: Sequence[str], model: AnyModel, options: BoundaryOptions) -> None:
    """Search the line, plane or template that the texts make, and store the slice and points."""
    spec = spec_for(model, options.of_each_point())
    _check(texts, options, spec)
    with ProgressBar(shown=options.progress) as bar:
        _search(Path(options.out), texts, options, spec, bar)


def _search(
    folder: Path, texts: Sequence[str], options: BoundaryOptions, model: ModelSpec, observer: Observer
) -> None:
    resolution = _resolution(texts, options)
    axes = slot_axes(texts[0], options.slots, resolution) if len(texts) == 1 else []
    effort: list[float] = [options.budget]
    if options.odds:
        effort.append(options.width or USUAL_WIDTH)
    request = json.dumps([resolution, axes, *effort])
    check_owned(folder, POINTS, "boundary")
    anchors = read_prompts(texts, Selection(), observer.notify)
    with prepared(folder / POINTS, anchors, model, observer) as (writer, tree, manifest):
        probe = StoredProbe(writer, tree, manifest, anchors, observer)
        if probe.is_complete and _stored_request(folder) == request:
            return
        if axes:
            found = search_template(probe, texts[0], axes)
        elif len(texts) == 2:
            found = search_line(probe, texts, resolution, probe.mixture.alignment)
        else:
            found = search_plane(probe, texts, probe.mixture.corners(), resolution, probe.mixture.alignment)
    replace(found, request=request).write(folder)


def first_prompts(texts: Sequence[str], options: BoundaryOptions) -> list[str]:
    """The real prompts that a search starts from: the anchors, or every filling of a template."""
    if len(texts) > 1:
        return list(texts)
    axes = slot_axes(texts[0], options.slots, _resolution(texts, options))
    cells = product(*(axis.values or () for axis in axes))
    return [fill(texts[0], dict(zip(options.slots, cell, strict=True))) for cell in cells]


def _resolution(texts: Sequence[str], options: BoundaryOptions) -> int:
    if options.resolution:
        return options.resolution
    if len(texts) == 3:
        return 129
    return 33 if len(options.slots) == 2 else 65


def _check(texts: Sequence[str], options: BoundaryOptions, model: ModelSpec) -> None:
    if not 1 <= len(texts) <= 3 or not all(isinstance(text, str) and text.strip() for text in texts):
        raise KdpsError("Give two or three prompts, or one template, each as text in quotes and none empty.")
    if options.slots and len(texts) > 1:
        raise KdpsError("--slot fills one template. Give a single prompt, or leave it out.")
    if model.settings.choices_column is not None:
        raise KdpsError("One choice is no contest. Give two or more, as --choices A,B.")
    if model.settings.thinking == "greedy" and len(texts) > 1:
        raise KdpsError(
            "Each point between the prompts would think another thought, so no boundary lies between them. "
            "Give --thinking off, or one template with --slot."
        )
    if model.settings.server is not None and len(texts) > 1:
        raise KdpsError(
            "A server takes no input embeddings, so it can't go between prompts. "
            "Give one template with --slot, or leave out --server."
        )


def _stored_request(folder: Path) -> str | None:
    try:
        return Slice.read(folder).request
    except KdpsError:
        return None
