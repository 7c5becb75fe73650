"""The demo: the three kinds of finding about one small quiz, in one page."""

from __future__ import annotations

from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict

from kdps.api.measuring import answers, flip, model_spec
from kdps.api.opening import open as open_model
from kdps.api.opening import request_for
from kdps.settings.exploring import Grid
from kdps.settings.view import View

if TYPE_CHECKING:
    from kdps.api.opening import OpenModel

QUIZ = "quiz.csv"
# A base model answers briefly only after examples.
TEMPLATE = (
    "Q: Who wrote Emma?\nA: Jane Austen\n\nQ: What is the capital of Spain?\nA: Madrid\n\nQ: {question}\nA:"
)
CORNERS = [
    TEMPLATE.format(question=f"What is the capital of {country}?") for country in ("France", "Japan", "Egypt")
]
FLIPPED = 10  # Of the closest races that the right answer wins.
RESOLUTION = 65


class _Ending(TypedDict):
    stop: str
    max_new_tokens: int


_ENDING = _Ending(stop="\n", max_new_tokens=8)


def tour(name: str, out: Path) -> list[str]:
    """Write the runs, the quiz and report.html to `out`. Returns the most telling finding of each run."""
    from kdps.analysis.boundary.outcome import Boundary
    from kdps.analysis.surface.heights import surface_of
    from kdps.analysis.surface.placement import Placer
    from kdps.models.embedder import embed
    from kdps.report.page.tour import write_tour
    from kdps.report.progress import notify
    from kdps.store.files import check_owned, claim, replacing

    check_owned(out, "answers", "demo")
    with resources.as_file(resources.files("kdps.prompts") / QUIZ) as quiz, open_model(name) as model:
        odds = answers(
            quiz, model, out=out / "answers", template=TEMPLATE, target="answer", width=0.1, **_ENDING
        )
        claim(out, [QUIZ, "report.html"], "demo")
        with replacing(out / QUIZ) as file:
            file.write(quiz.read_bytes())
        closest = sorted(
            (each for each in odds.results if each.gap is not None),
            key=lambda each: (not each.correct, each.gap),
        )
        rows = [prompt.columns for prompt in odds.prompts.take([each.index for each in closest[:FLIPPED]])]
        flips = flip(
            rows, model, out=out / "flips", template=TEMPLATE, target="answer", max_edits=1, **_ENDING
        )
        _find_boundary(model, out / "boundary")
    placer = Placer(View(projection="pca"), embed, notify)
    return write_tour(out, surface_of(odds, placer), surface_of(flips, placer), Boundary(out / "boundary"))


def _find_boundary(model: OpenModel, out: Path) -> None:
    """As `kdps.boundary`, without its picture."""
    from kdps.explore.boundary.search import find_boundary
    from kdps.report.progress import ProgressBar

    options = {"choices": "Paris,Tokyo,Cairo", "resolution": RESOLUTION}
    request, source = request_for("boundary", model, None, options)
    with ProgressBar(shown=True) as bar:
        find_boundary(out, CORNERS, request.get(Grid), model_spec(request, source, None), bar)
