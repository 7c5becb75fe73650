"""The sentences about a run that the terminal and the page share."""

from collections.abc import Iterator
from typing import Any

from kdps.escaping import counted
from kdps.grading.defaults import rule_sentence
from kdps.options.groups import Thresholds
from kdps.options.sampler_words import sampler_sentence
from kdps.report.numbers import percent
from kdps.report.summary import Summary
from kdps.report.view import Finding, View


def preface(view: View[Any], summary: Summary) -> Iterator[str]:
    """How far the prompts were measured, and with which rule and sampler."""
    exact, bounded = summary.statuses["exact"], summary.statuses["bounded"]
    counts = [f"{exact:,} proven exact"]
    if bounded:
        counts.append(f"{bounded:,} bounded ({summary.best_proven:,} with the best response proven)")
    if summary.standings:
        counts = [f"{count:,} {standing}" for standing, count in summary.standings.most_common()]
    if view.run.failures:
        counts.append(f"{view.run.failures:,} failed")
    if summary.missing:
        counts.append(f"{summary.missing:,} not measured yet (the same command resumes)")
    yield f"{counted(view.manifest.prompt_count, 'prompt')}: {', '.join(counts)}."
    yield from filter(
        None, [rule_sentence(view.settings), sampler_sentence(view.settings, view.manifest.server)]
    )
    yield from view.about_endpoint()


def findings(view: View[Any], summary: Summary, thresholds: Thresholds) -> Iterator[Finding]:
    """What the run's question has to say, and how many prompts are right."""
    yield from view.findings(view.run.scan(), thresholds)
    if summary.correct:
        right, total = summary.correct[True], summary.correct.total()
        text = f"{view.being_right} for {right:,} of {total:,} ({percent(right / total)})."
        yield Finding(text, lambda result: result.correct)
