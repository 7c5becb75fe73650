"""From two versions' greedy runs to the change between them. Prompts that can't have changed are left out."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from kdps.cells import lookup
from kdps.errors import KdpsError
from kdps.options.groups import Sampling
from kdps.options.sampler_words import sampler_sentence
from kdps.questions.diff.change.goal import goal_of
from kdps.questions.diff.change.rounds import Measured, Rounds
from kdps.questions.diff.change.wording import change_text
from kdps.questions.diff.change.work import StepResult, Work
from kdps.questions.diff.options import DiffOptions
from kdps.questions.diff.result import DiffResult
from kdps.questions.diff.versions import Version
from kdps.report.progress import ProgressBar
from kdps.report.run import Run
from kdps.store.manifest import Manifest
from kdps.theory.change import Change

_NO_PART_OF_A_DRAW = ("sampler", "sampler_origin", "seed")


class Side(NamedTuple):
    """A version with its greedy run. It takes a `step` of work for some prompts, in a run with such a `manifest`."""

    version: Version
    greedy: Run
    manifest: Manifest
    step: Callable[[Mapping[int, Work]], Run]


class MeasuredChange(NamedTuple):
    """`samplers` has a sentence for each version."""

    found: Measured
    samplers: list[str | None]


def measured_change(first: Side, rival: Side, options: DiffOptions, progress: ProgressBar) -> MeasuredChange:
    sides, results = (first, rival), rival.greedy.results_as(DiffResult)
    measured = [at for at, result in enumerate(results) if not result.error]
    same = _unchanged(first, rival) if _draw_alike(first, rival) else set()

    def step(side: int, work: Mapping[int, Work]) -> dict[int, StepResult]:
        return dict(zip(work, sides[side].step(work).results_as(StepResult), strict=True))

    def report(mean: Change, z: float, growth: float) -> None:
        found = change_text(mean.possible(mean.estimate), *mean.interval(z))
        progress.announce(
            f"So far {found}. Drawing until there is {growth:.1f} times the evidence.", in_steps=True
        )

    changing = [at for at in measured if at not in same]
    if changing:
        progress.announce(f"{rival.version.name}: the change in accuracy", in_steps=True)
    endpoints = [side.manifest.endpoint for side in sides if side.manifest.endpoint]
    if changing and any(each["repeats"] for each in endpoints):
        raise KdpsError(
            "The endpoint repeats its draws, so the change in accuracy can't be sampled. It has a cache, a fixed seed "
            "or a watermark, or it decodes greedily. Turn that off and use a new --out, or gate with --max-broken."
        )
    goal = goal_of(options, len(results), at_endpoint=bool(endpoints))
    found = Rounds(
        step,
        goal,
        changing,
        len(measured),
        max(side.manifest.settings.max_new_tokens for side in sides),
        probabilities=not any(side.manifest.server for side in sides),
    ).run(report)
    return MeasuredChange(
        found, [sampler_sentence(side.manifest.settings, side.manifest.server) for side in sides]
    )


def _draw_alike(first: Side, rival: Side) -> bool:
    """Whether the two give the same replies to the same tokens, with the same probabilities."""

    def sampler(side: Side) -> list[object]:
        settings = side.manifest.settings
        values = [getattr(settings, name) for name in Sampling.model_fields if name not in _NO_PART_OF_A_DRAW]
        return [
            *values,
            side.version.options.sampler == "llama.cpp",
            settings.prefill,
            settings.max_new_tokens,
        ]

    if sampler(first) != sampler(rival):
        return False
    own, other = (side.manifest for side in (first, rival))
    if own.server or other.server:  # A server hides its weights.
        return (
            first.version.weights == rival.version.weights
            and first.version.options.sampler == rival.version.options.sampler
        )
    if own.fingerprint != other.fingerprint or own.settings.dtype != other.settings.dtype:
        return False
    # Equal weights may still run under other code or hooks, which would show in the KL.
    alike = (each for each in rival.greedy.results_as(DiffResult) if each.same_prompt)
    return first.version.weights == rival.version.weights or not any(any(each.kl or ()) for each in alike)


def _unchanged(first: Side, rival: Side) -> set[int]:
    """The prompts that both are given as the same tokens, and that have the same right answers."""
    names = first.greedy.settings.deciding_columns(rival.version.rows.column_names)
    rows = zip(first.version.rows, rival.version.rows, rival.greedy.results_as(DiffResult), strict=True)
    return {
        result.index
        for own, other, result in rows
        if result.same_prompt
        and all(lookup(own.columns, name) == lookup(other.columns, name) for name in names)
    }
