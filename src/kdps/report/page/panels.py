"""What every panel of the page has, and the panel of a run's map."""

from collections.abc import Sequence
from dataclasses import asdict

import numpy as np

from kdps.analysis.records.run import Run
from kdps.analysis.summary import advice
from kdps.analysis.surface.heights import Surface, ceiling
from kdps.analysis.surface.terrain import AXIS
from kdps.arrays import Floats
from kdps.cells import lookup
from kdps.escaping import visible
from kdps.questions.odds_text import percent
from kdps.report import maps
from kdps.report.findings import run_findings
from kdps.report.frames import Frame
from kdps.report.page.flips import flip_card, flip_columns
from kdps.report.page.odds import odds_card, odds_columns
from kdps.report.page.traces import trace_card, trace_columns
from kdps.report.page.values import Column, Panel, as_text, column, json_numbers, json_texts
from kdps.settings.measuring import SAMPLER_OPTIONS, Settings
from kdps.settings.reading import USUAL_EPSILON
from kdps.settings.request import options_of
from kdps.store.records import Prompt, Result

_SUBJECTS = {
    "answers": "How likely each answer is",
    "flip": "What flips each answer",
    "trace": "Where responses are weakest",
}
_TEXTS = ("best", "runner_up", "fork_prefix", "fork_best", "fork_runner_up", "best_key", "runner_up_key")


def map_panel(surface: Surface, preface: Sequence[str] = ()) -> Panel:
    """A surface's panel, whose findings follow the `preface`. The prompts that failed follow those on the map."""
    run, results = surface.run, with_failed(surface)
    prompts = run.prompts.take([result.index for result in results])
    return (
        run_panel(run, results, surface.epsilon)
        | {
            "name": visible(run.path.resolve().name),
            "subject": _SUBJECTS.get(
                run.manifest.settings.command, "How close each prompt is to another response"
            ),
            "noun": "prompt",
            "frame": json_texts(Frame.of(run.prompts.texts), keep_lines=True),
            "tiles": _tiles(run, results),
            "findings": [visible(line.strip()) for line in (*preface, *run_findings(run, results))],
            "sort": "Flipped by" if run.manifest.settings.edits else None,
            "columns": [
                *own_columns(run, results),
                *input_columns(prompts, run.manifest.settings, surface.view.columns),
            ],
        }
        | landscape(surface)
        | {"points": points_of(run, results, prompts) | places_of(surface)}
    )


def with_failed(surface: Surface) -> list[Result]:
    return [*surface.results, *(result for result in surface.run.outlines if result.error)]


def landscape(surface: Surface) -> Panel:
    """The parts of a panel that draw its map."""
    return {
        "kind": "map",
        "signed": surface.value != "potential" and f"{surface.value}, nats",
        "top": ceiling(surface.heights),
        "caption": f"Each point is a prompt, and similar prompts lie close together. {maps.caption(surface)}",
        "isMapFirst": surface.trust is not None and surface.trust.is_meaningful,
        "terrain": {
            "x": json_numbers(AXIS[::2]),
            "y": json_numbers(AXIS[::2]),
            "z": json_numbers(surface.terrain[::2, ::2], 3),
        },
    }


def places_of(surface: Surface) -> Panel:
    nowhere = np.full((surface.run.failures, 3), np.nan)
    return coordinates(np.vstack([np.column_stack([surface.points, surface.heights]), nowhere]))


def coordinates(places: Floats) -> Panel:
    """From places [points, 3]."""
    return dict(zip(("x", "y", "height"), json_numbers(places.T, 6), strict=True))


def run_panel(run: Run, results: Sequence[Result], epsilon: float | None) -> Panel:
    """The parts that say what a run measured."""
    settings = run.manifest.settings
    is_by_token = settings.level == "token" or (settings.edits and not settings.scores_choices)
    return {
        "heading": visible(run.manifest.model),
        "method": run.question.describe(),
        "rivals": "likeliest answer" if settings.odds else "chosen token" if is_by_token else "best response",
        "tolerance": run.manifest.tolerance,
        "epsilon": USUAL_EPSILON if epsilon is None else epsilon,
        "settings": _settings(run),
        "warnings": list(map(visible, advice(run.question, results))),
    }


def points_of(run: Run, results: Sequence[Result], prompts: Sequence[Prompt]) -> Panel:
    """A list for each thing that the card shows, with an entry for each result. Lists of nothing are left out."""
    settings = run.manifest.settings
    points: Panel = {"prompt": json_texts((prompt.text for prompt in prompts), keep_lines=True)}
    points |= {name: [getattr(result, name) for result in results] for name in ("index", "status", "fork")}
    for name in "gap", "gap_low", "gap_high":
        points[name] = [getattr(result, name) for result in results]
    texts = {name: json_texts(getattr(result, name) for result in results) for name in _TEXTS}
    texts["note"] = json_texts(result.error or result.note for result in results)
    texts["thought"] = json_texts((result.thought for result in results), keep_lines=True)
    points |= {name: each for name, each in texts.items() if each.count(None) < len(each)}
    if settings.odds:
        points["odds"] = [odds_card(result, settings.threshold) for result in results]
    if settings.edits:
        frame = Frame.of(run.prompts.texts)
        points["flips"] = [flip_card(result, frame) for result in results]
    if settings.level == "token":
        points["traces"] = list(map(trace_card, results))
    return points


def own_columns(run: Run, results: Sequence[Result]) -> list[Column]:
    """The columns with the answers, as the run's question gives them."""
    settings = run.manifest.settings
    if settings.odds:
        columns = odds_columns(settings, results)
    elif settings.edits:
        columns = flip_columns(results)
    elif settings.level == "token":
        columns = trace_columns(results)
    else:
        columns = [
            column("Best response", [result.best for result in results], main=True),
            column("Runner-up", [result.runner_up for result in results], main=True),
        ]
    if any(result.margin is not None for result in results):
        columns.append(
            column("Margin of the target", [each.margin and round(each.margin, 4) for each in results])
        )
    return columns


def input_columns(prompts: Sequence[Prompt], settings: Settings, named: Sequence[str]) -> list[Column]:
    """The columns that the run uses, and those `named`. A page gets passed on, and the others may be private."""
    names = dict.fromkeys([*settings.columns, *named])
    return [column(name, [lookup(prompt.columns, name) for prompt in prompts]) for name in names]


def _tiles(run: Run, results: Sequence[Result]) -> list[tuple[str, str]]:
    settings = run.manifest.settings
    tiles = {"prompt" if len(results) == 1 else "prompts": f"{len(results):,}"}
    if settings.edits:
        tiles["with a flip"] = f"{sum(bool(getattr(result, 'flip_edits', None)) for result in results):,}"
    else:
        tiles["with a proven leader" if settings.odds else "proven"] = (
            f"{sum(r.is_proven for r in results):,}"
        )
    if run.failures:
        tiles["failed"] = f"{run.failures:,}"
    if settings.odds and settings.target is not None:
        right = [getattr(result, "p_right", None) or 0.0 for result in results if not result.error]
        tiles["expected accuracy"] = percent(float(np.mean(right)))
    return list(tiles.items())


def _settings(run: Run) -> list[tuple[str, str]]:
    manifest, settings = run.manifest, run.manifest.settings
    options = options_of(settings.command)
    unused = ["budget"] if settings.method == "sample" else [] if settings.odds else list(SAMPLER_OPTIONS)
    names = set(options) - {*unused, *([] if settings.thinking == "greedy" else ["max_thought_tokens"])}
    given = {
        options[n].flag: v for n, v in asdict(settings).items() if n in names and v not in (None, "", (), {})
    }
    facts = {"tolerance, nats": manifest.tolerance, "device": manifest.device, "created": manifest.created}
    return [
        (name, visible(as_text(value) or ""))
        for name, value in {**given, **facts, **manifest.versions}.items()
    ]
