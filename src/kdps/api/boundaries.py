"""The function that constructs a decision boundary."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from kdps.api.drawing import draw_boundary
from kdps.api.measuring import model_spec
from kdps.api.opening import AnyModel, request_for
from kdps.models.sources import StrPath, TokenizerSource
from kdps.settings.exploring import Grid
from kdps.settings.keywords import BoundaryOptions
from kdps.settings.view import Pictures, View

if TYPE_CHECKING:
    from kdps.api.results import BoundaryResult


def boundary(
    prompts: str | Sequence[str],
    model: AnyModel,
    *,
    out: StrPath,
    tokenizer: TokenizerSource = None,
    progress: bool = True,
    **options: Unpack[BoundaryOptions],
) -> BoundaryResult:
    """Find where the best response changes, and write its picture, report and data to `out`.

    Args:
        prompts: Two prompts for the line between them, three for their plane, or one template.
        **options: The options of `kdps boundary`. A template needs `slots`: one or two names, each with a list
            or a range such as "0:100". The other arguments are those of `measure`.

    Returns:
        What `kdps boundary --json` prints, and the `figure`.
    """
    from kdps.explore.boundary.search import find_boundary
    from kdps.report.progress import ProgressBar

    request, source = request_for("boundary", model, tokenizer, options)
    spec, view, pictures = model_spec(request, source, tokenizer), request.get(View), request.get(Pictures)
    texts = [prompts] if isinstance(prompts, str) else list(prompts)
    with ProgressBar(shown=progress) as bar:
        find_boundary(Path(out), texts, request.get(Grid), spec, bar)
    return draw_boundary(Path(out), out, view.epsilon, pictures.format)
