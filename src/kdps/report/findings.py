"""A run's findings in plain sentences, for the top of its report."""

import statistics
from collections.abc import Iterator, Sequence

from kdps.analysis.records.run import Run
from kdps.escaping import quoted
from kdps.grading.defaults import rule_sentence
from kdps.questions.flip_result import FlipResult
from kdps.questions.flip_text import flipped_answer, own_answer
from kdps.questions.odds_result import OddsResult
from kdps.questions.odds_text import as_written, percent
from kdps.report.frames import Frame
from kdps.report.ratios import ratio
from kdps.settings.reading import Thresholds
from kdps.store.records import Result

SHOWN = 120  # Characters of a prompt or a response.


def run_findings(run: Run, results: Sequence[Result]) -> Iterator[str]:
    """The most telling prompt, the typical one, and then what the run's question has to say."""
    if line := most_telling(run, results):
        yield line
    if len(gaps := [result.gap for result in results if result.gap is not None]) > 1:
        median = statistics.median(gaps)
        yield f"The median gap is {median:.2f} nats: the leader is {ratio(median)} times as likely as its rival."
    if judged := [result.correct for result in results if result.correct is not None]:
        yield f"{run.question.being_right} for {sum(judged):,} of {len(judged):,}."
    if rule := rule_sentence(run.manifest.settings):
        yield rule
    yield from (line for line in run.question.findings(results, Thresholds()) if not line.startswith(" "))


def most_telling(run: Run, results: Sequence[Result]) -> str | None:
    """A sentence about the prompt with the most striking flip, or the closest race."""
    if not (listed := [result for result in results if run.question.priority(result)]):
        return None
    result = min(listed, key=lambda result: (*_dullness(result), *(run.question.priority(result) or ())))
    frame = Frame.of(run.prompts.texts)
    prompt, gap = quoted(frame.inside(run.prompts[result.index].text), SHOWN), result.gap or 0.0
    if isinstance(result, FlipResult) and result.flip_prompt is not None:
        return (
            f"A small edit changes the answer: {prompt} gets {own_answer(result)}, "
            f"but {quoted(frame.inside(result.flip_prompt), SHOWN)} gets {flipped_answer(result)}."
        )
    if isinstance(result, OddsResult) and len(answers := result.answers or []) > 1:
        first, second = (
            f"{quoted(as_written(each['answer'], each['example']), SHOWN)} at {percent(each['p'] or 0)}"
            for each in answers[:2]
        )
        return f"The strongest second answer is to {prompt} The model gives {first}, and {second}."
    lead = "ties with" if gap < run.manifest.tolerance else f"is {ratio(gap)} times as likely as"
    rival = "its rival" if result.runner_up is None else quoted(result.runner_up, SHOWN)
    return f"The closest race is for {prompt}: {quoted(result.best, SHOWN)} {lead} {rival}."


def _dullness(result: Result) -> tuple[float, ...]:
    """A race between two rare answers says little, and so does a flip from one wrong answer to another."""
    if isinstance(result, OddsResult):
        return (-(result.answers[1]["p"] or 0.0) if result.answers and len(result.answers) > 1 else 0.0,)
    if isinstance(result, FlipResult):
        return (
            result.flip_prompt is None,
            bool(result.flip_cut_off),
            not (result.correct and not result.flip_correct),
        )
    return ()
