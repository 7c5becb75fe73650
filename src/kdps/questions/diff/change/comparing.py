"""From two versions' greedy runs to the change between them. Prompts that can't have changed are left out."""

from collections import Counter
from typing import NamedTuple

from kdps.cells import lookup
from kdps.errors import KdpsError
from kdps.options.groups import Sampling
from kdps.questions.diff.change.goal import goal_of
from kdps.questions.diff.change.part import Part
from kdps.questions.diff.change.rounds import Measured, Rounds
from kdps.questions.diff.change.wording import change_text
from kdps.questions.diff.options import DiffOptions
from kdps.questions.diff.result import DiffResult
from kdps.questions.diff.running import RunningVersion
from kdps.questions.stored_run import StoredRun
from kdps.report.progress import ProgressBar
from kdps.store.manifest import Manifest
from kdps.theory.change import Change

_NO_PART_OF_A_DRAW = ("sampler", "sampler_origin", "seed")


class MeasuredChange(NamedTuple):
    """`samplers` has, for each version, the manifest that says how its replies were drawn."""

    found: Measured
    samplers: list[Manifest]


def measured_change(
    first: RunningVersion, rival: RunningVersion, options: DiffOptions, progress: ProgressBar
) -> MeasuredChange:
    sides = (first, rival)
    results = rival.greedy_run.results_as(DiffResult)
    measured = [at for at, result in enumerate(results) if not result.error]
    same = _unchanged(first, rival) if _draw_alike(first, rival) else set()
    changing = [at for at in measured if at not in same]

    def report(mean: Change, z: float, growth: float) -> None:
        found = change_text(mean.possible(mean.estimate), *mean.interval(z))
        progress.announce(
            f"So far {found}. Drawing until there is {growth:.1f} times the evidence.", in_steps=True
        )

    if changing:
        progress.announce(f"{rival.version.name}: the change in accuracy", in_steps=True)
    endpoints = [side.sampling.endpoint for side in sides if side.sampling.endpoint]
    if changing and any(each["repeats"] for each in endpoints):
        raise KdpsError(
            "The endpoint repeats its draws, so the change in accuracy can't be sampled. It has a cache, a fixed seed "
            "or a watermark, or it decodes greedily. Turn that off and use a new --out, or gate with --max-broken."
        )
    copies = [_copies(side) for side in sides]
    rounds = Rounds(
        sides,
        goal_of(options, len(results), at_endpoint=bool(endpoints)),
        [Part(at, max(each[at] for each in copies)) for at in changing],
        len(measured),
        max(side.sampling.settings.max_new_tokens for side in sides),
        probabilities=not any(side.sampling.server for side in sides),
    )
    return MeasuredChange(rounds.run(report), [side.drawn_under for side in sides])


def _copies(side: RunningVersion) -> list[int]:
    """For each row, how many share its draws. Only those of a stored run do."""
    rows = side.version.rows
    if not isinstance(side.version.spec.model, StoredRun):
        return [1] * len(rows)
    counts = Counter(row.identity() for row in rows)
    return [counts[row.identity()] for row in rows]


def _draw_alike(first: RunningVersion, rival: RunningVersion) -> bool:
    """Whether the two give the same replies to the same tokens, with the same probabilities."""

    def sampler(side: RunningVersion) -> list[object]:
        settings = side.sampling.settings
        values = [getattr(settings, name) for name in Sampling.model_fields if name not in _NO_PART_OF_A_DRAW]
        return [
            *values,
            side.version.options.sampler == "llama.cpp",
            settings.prefill,
            settings.max_new_tokens,
        ]

    own = first.sampling
    other = rival.sampling
    if own.has_given_replies or other.has_given_replies:
        return own.fingerprint == other.fingerprint and own.fingerprint["replies"] is not None
    if sampler(first) != sampler(rival):
        return False
    has_same_source = first.version.weights == rival.version.weights
    if own.server or other.server:  # A server hides its weights.
        return has_same_source and first.version.options.sampler == rival.version.options.sampler
    if own.fingerprint != other.fingerprint or own.settings.dtype != other.settings.dtype:
        return False
    # Equal weights may still run under other code or hooks, which would show in the KL.
    alike = (each for each in rival.greedy_run.results_as(DiffResult) if each.same_prompt)
    return has_same_source or not any(any(each.kl or ()) for each in alike)


def _unchanged(first: RunningVersion, rival: RunningVersion) -> set[int]:
    """The prompts that both are given as the same tokens, and that have the same right answers."""
    names = first.greedy_run.settings.deciding_columns(rival.version.rows.column_names)
    rows = zip(first.version.rows, rival.version.rows, rival.greedy_run.results_as(DiffResult), strict=True)
    return {
        result.index
        for own, other, result in rows
        if result.same_prompt
        and all(lookup(own.columns, name) == lookup(other.columns, name) for name in names)
    }
