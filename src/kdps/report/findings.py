"""The sentences about a run that the terminal and the page share."""

from collections.abc import Iterator

from kdps.escaping import counted
from kdps.grading.defaults import rule_sentence
from kdps.options.groups import Thresholds
from kdps.options.sampler_words import sampler_sentence
from kdps.report.numbers import percent
from kdps.runner.question import Finding
from kdps.runner.run import Run
from kdps.runner.summary import Summary


def preface(run: Run, summary: Summary) -> Iterator[str]:
    """How far the prompts were measured, and with which rule and sampler."""
    exact, bounded = summary.statuses["exact"], summary.statuses["bounded"]
    counts = [f"{exact:,} proven exact"]
    if bounded:
        counts.append(f"{bounded:,} bounded ({summary.best_proven:,} with the best response proven)")
    if summary.standings:
        counts = [f"{count:,} {standing}" for standing, count in summary.standings.most_common()]
    if run.failures:
        counts.append(f"{run.failures:,} failed")
    if summary.missing:
        counts.append(f"{summary.missing:,} not measured yet (the same command resumes)")
    yield f"{counted(run.manifest.prompt_count, 'prompt')}: {', '.join(counts)}."
    yield from filter(
        None, [rule_sentence(run.settings), sampler_sentence(run.settings, run.manifest.server)]
    )
    yield from run.question.about_endpoint()


def findings(run: Run, summary: Summary, thresholds: Thresholds) -> Iterator[Finding]:
    """What the run's question has to say, and how many prompts are right."""
    yield from run.question.findings(run.scan(), thresholds)
    if summary.correct:
        right, total = summary.correct[True], summary.correct.total()
        text = f"{run.question.being_right} for {right:,} of {total:,} ({percent(right / total)})."
        yield Finding(text, lambda result: result.correct)
