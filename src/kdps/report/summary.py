"""What a run found, and which option would improve it."""

import heapq
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from kdps.escaping import counted, out_of
from kdps.grading.defaults import rule_sentence
from kdps.options.groups import Thresholds
from kdps.options.sampler_words import sampler_sentence
from kdps.report.view import Finding, Hint, View
from kdps.runner.columns import stratum_of
from kdps.store.records import RaceResult, Result

QUANTILES = {"min": 0.0, "10%": 0.1, "25%": 0.25, "median": 0.5, "75%": 0.75, "90%": 0.9, "max": 1.0}
FAILURES_KEPT = WRONG_KEPT = 5
MOST_ROUGH = 0.1  # With a larger share of rough gaps, their quantiles would mostly show noise.


class Summary:
    """A run's counts, from one pass that keeps only the `top` closest results and the first failures."""

    def __init__(self, view: View[Any], top: int, epsilon: float | None) -> None:
        run = view.run
        self._manifest = run.manifest
        self._view = view
        self.epsilon = view.question.epsilon(epsilon)
        self.missing = run.manifest.prompt_count - len(run)
        self.statuses: Counter[str] = Counter()
        self.standings: Counter[str] = Counter()
        self.best_proven = 0  # Of the bounded.
        self.nodes = 0
        self.failed: list[Result] = []
        self.wrong: list[Any] = []  # The worst first.
        self.strata: Counter[str | None] = Counter()
        self.correct: Counter[bool] = Counter()
        self._hints: Counter[Hint] = Counter()
        self._gaps = array("d")
        self._rough = 0

        priority = view.priority
        listed = filter(priority, map(self._count, run.scan()))
        # Asked for none, nsmallest would not make the pass that counts.
        self.nearest = heapq.nsmallest(top + 1, listed, key=lambda result: priority(result) or ())[:top]
        gaps = np.array(self._gaps if self._rough <= MOST_ROUGH * len(self._gaps) else [])
        self.ties = int((gaps < run.manifest.tolerance).sum())
        self.spread = {name: float(np.quantile(gaps, q)) for name, q in QUANTILES.items() if len(gaps)}

    def advice(self) -> Iterator[Finding]:
        """The hints that enough prompts call for, the commonest first."""
        total = self.statuses["exact"] + self.statuses["bounded"]
        for hint, count in self._hints.most_common():
            if count >= hint.share * total:
                yield Finding(f"For {out_of(count, total)}, {hint.text}", partial(self._calls_for, hint))

    def _calls_for(self, hint: Hint, result: Result) -> bool:
        return not result.error and hint in _hints_for(self._view, result)

    def _count(self, result: Result) -> Result:
        self.statuses[result.status] += 1
        self.nodes += result.nodes
        standing = self._view.standing(result)
        if standing:
            self.standings[standing] += 1
        if result.status != "error":
            self._hints.update(_hints_for(self._view, result))
        elif len(self.failed) < FAILURES_KEPT:
            self.failed.append(result)
        if self.epsilon is not None:
            self.strata[stratum_of(result, self.epsilon, self._manifest)] += 1
        if isinstance(result, RaceResult):
            self.best_proven += result.status == "bounded" and bool(result.gap_low)
            if result.correct is not None:
                self.correct[result.correct] += 1
        if self._view.wrongness(result) is not None:
            worst = [*self.wrong, result]
            self.wrong = heapq.nlargest(WRONG_KEPT, worst, key=lambda each: self._view.wrongness(each) or 0.0)
        gap = self._view.deciding_gap(result)
        if gap is not None:
            self._gaps.append(gap)
            self._rough += not self._view.has_firm_gap(result)
        return result


def summary_of(view: View[Any]) -> dict[str, Any]:
    """The figures that `kdps show` prints. docs/runs.md lists the keys."""
    summary = Summary(view, 0, None)
    run = view.run
    manifest = run.manifest
    return {
        "question": view.settings.command,
        "model": manifest.model,
        "prompts": manifest.prompt_count,
        "measured": len(run) - run.failures,
        "failed": run.failures,
        **view.figures(run.scan(view.question.long_fields)),
        "correct": summary.correct[True] if summary.correct else None,
        "standings": dict(summary.standings or summary.statuses),
        "gaps": summary.spread,
        "ties": summary.ties,
        "nodes": summary.nodes,
        "answer": view.settings.rule,
        "rule": rule_sentence(view.settings),
        "sampler": sampler_sentence(view.settings, manifest.server),
        **({"endpoint": manifest.endpoint} if manifest.endpoint else {}),
        "findings": [
            *(each.text for each in view.findings(run.scan(), Thresholds())),
            *view.about_endpoint(),
        ],
        "hints": [each.text for each in summary.advice()],
    }


def cut_off_notice(view: View[Any], results: Sequence[Result]) -> str | None:
    """A notice, if most best responses are cut off, for the commands that print no summary of the run."""
    cut_off = sum(map(view.leader_is_cut_off, results))
    if view.manifest.labels or 2 * cut_off <= len(results):
        return None
    return (
        f"For {out_of(cut_off, len(results))}, the best response is cut off at "
        f"{counted(view.settings.max_new_tokens, 'token')}, so it is an opening and not a whole answer. "
        f"{view.cut_off_remedy}"
    )


def _hints_for(view: View[Any], result: Result) -> list[Hint]:
    return [*view.hints(result), *view.thinking_hints(result)]
