"""The figures of some prompts."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from kdps.analysis.diff.cases import Case
from kdps.analysis.diff.summary import Figures, Kl, Odds
from kdps.theory.paired import mcnemar, pooled_error


def figures_of(cases: Sequence[Case], *, has_target: bool) -> Figures:
    results = [case.result for case in cases]
    verdicts = Counter(result.verdict for result in results)
    replies = [(result.first, result.rival) for result in results if result.first and result.rival]
    tokens = sum(len(result.kl or ()) for result in results)
    return Figures(
        prompts=len(cases),
        failed=verdicts["failed"],
        differ=sum(bool(result.differs) for result in results),
        changed=sum(first["answer"] != rival["answer"] for first, rival in replies),
        unanswered=sum(first["answer"] is None and rival["answer"] is None for first, rival in replies),
        cut_off=sum(case.is_cut_off for case in cases),
        right_before=sum(bool(first["correct"]) for first, _ in replies) if has_target else None,
        right_after=sum(bool(rival["correct"]) for _, rival in replies) if has_target else None,
        fixed=verdicts["fixed"] if has_target else None,
        broken=verdicts["broken"] if has_target else None,
        p_value=mcnemar(verdicts["fixed"], verdicts["broken"]) if has_target else None,
        top_agreement=sum(result.agreeing or 0 for result in results) / tokens if tokens else None,
        kl=_kl(cases),
        odds=_odds([case for case in cases if case.odds], has_target),
    )


def _kl(cases: Sequence[Case]) -> Kl | None:
    scored = [case.result.kl for case in cases if case.result.kl]
    if not scored:
        return None
    values = np.concatenate(scored)
    return Kl(
        mean=float(values.mean()),
        se=pooled_error(list(map(sum, scored)), list(map(len, scored))),
        median=float(np.median(values)),
        p99=float(np.quantile(values, 0.99)),
        max=float(values.max()),
        lower_bound=any(case.result.kl_is_bound for case in cases),
    )


def _odds(cases: Sequence[Case], has_target: bool) -> Odds | None:
    if not cases:
        return None
    moves = [case.moves for case in cases]
    before, after = (
        fmean(case.odds[side].p_right or 0.0 for case in cases if case.odds) if has_target else None
        for side in (0, 1)
    )
    return Odds(
        moved=sum(case.has_moved for case in cases),
        mean_move=fmean(abs(each[0]["after"] - each[0]["before"]) if each else 0.0 for each in moves),
        p_right_before=before,
        p_right_after=after,
    )
