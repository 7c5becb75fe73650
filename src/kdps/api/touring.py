"""The demo: the three kinds of finding about one small quiz, in one page."""

from __future__ import annotations

from importlib import resources
from pathlib import Path
from typing import TypedDict

from kdps.paper.options import BoundaryOptions, View
from kdps.questions.opened import open as open_model
from kdps.questions.table import answers, flip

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
    from kdps.models.embedder import embed
    from kdps.paper.boundary.outcome import Boundary
    from kdps.paper.boundary.search import find_boundary
    from kdps.paper.folders import write_tour
    from kdps.paper.maps.heights import surface_of
    from kdps.paper.maps.placement import Placer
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
        plane = BoundaryOptions(out=out / "boundary", choices="Paris,Tokyo,Cairo", resolution=RESOLUTION)
        find_boundary(CORNERS, model, plane)
    placer = Placer(View(projection="pca"), embed, notify)
    return write_tour(out, surface_of(odds, placer), surface_of(flips, placer), Boundary(out / "boundary"))
