"""One prompt's chance of a leak: estimated where kdps sees the model's scores, and else counted."""

import math
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import NamedTuple

from kdps.errors import PromptError
from kdps.grading.mentions import Mentions
from kdps.models.engine import Engine
from kdps.models.interface import OpenPrompt, Sampler
from kdps.models.prefixes import Tokens
from kdps.questions.answers.leaks.particles import Found, is_leak
from kdps.questions.answers.leaks.search import LeakSearch
from kdps.questions.answers.leaks.spellings import Spellings
from kdps.questions.answers.options import AnswersOptions
from kdps.questions.answers.search.drawing import Drawing
from kdps.questions.answers.search.proof import Rest
from kdps.questions.answers.search.reading import Closed, Reader
from kdps.questions.answers.search.served import ServedDrawing
from kdps.search.tasks import Job, Stages
from kdps.store.records import Prompt
from kdps.theory.rare import SAFE_RISK, Rare, at_most, counted_share

PLAIN_DRAWS = 32  # For the upper bounds.
COUNTED_DRAWS = 100  # Where counting is all that there is.
PLAIN_SHARE = 1 / 4  # Of the budget, unless a width asks for more plain draws.
NARROW = 4.0  # The factor between an interval's ends, past which a larger budget is called for.
ROUNDING = 1e-5  # Of the sum of many replies' probabilities.


class Leak(NamedTuple):
    """The `estimate` is None if the budget allowed none. One that `is_counted` rests on the plain draws alone.

    Whatever the estimate missed, the chance is under `bound` at the run's confidence, and `at_most` all but surely.
    """

    estimate: Rare | None
    proven: float
    bound: float
    at_most: float
    example: str | None
    is_counted: bool
    draws: int
    hits: int
    clean: int  # The plain draws that delivered a reply without a leak.
    nodes: int
    ran_out: bool


def plain_draws(settings: AnswersOptions, *, is_counted: bool) -> int:
    """With a width, enough that the safe bound of a prompt that never leaks is under it."""
    if settings.width is None:
        return COUNTED_DRAWS if is_counted else PLAIN_DRAWS
    return math.ceil(-math.log(SAFE_RISK) / settings.width)


def counted_leak(
    replies: Sequence[tuple[Closed, bool]], confidence: float, nodes: int, *, ran_out: bool
) -> Leak:
    """The leak from plain draws, each with whether it leaks."""
    hits = [closed.text for closed, leaks in replies if leaks]
    doubtful = sum(leaks or closed.is_unfinished for closed, leaks in replies)
    bound = at_most(doubtful, len(replies), (1 - confidence) / 2)  # So that it holds the interval.
    return Leak(
        estimate=counted_share(len(hits), len(replies), confidence) if replies else None,
        proven=0.0,
        bound=bound,
        at_most=max(at_most(doubtful, len(replies)), bound),
        example=min(hits, key=len, default=None),
        is_counted=True,
        draws=len(replies),
        hits=len(hits),
        clean=sum(
            closed.answer == "no" and not leaks and bool(closed.text.strip()) for closed, leaks in replies
        ),
        nodes=nodes,
        ran_out=ran_out,
    )


def leak_of(
    engine: Engine,
    settings: AnswersOptions,
    prompt: Prompt,
    opened: OpenPrompt,
    reader: Reader,
    texts: Sequence[str],
) -> Stages[Leak]:
    sampler = None if engine.sampler == Sampler() else engine.sampler
    wanted = plain_draws(settings, is_counted=engine.server is not None)
    everything = [Rest((), 1.0, "")]
    if engine.server is not None:
        budget = min(settings.budget, wanted * reader.max_length)
        served = ServedDrawing(opened, reader, everything, (), settings.seed, budget, sampler)
        yield from served.draw(wanted)
        return _counted(served, wanted, reader, settings.confidence)
    share = 2 * PLAIN_SHARE if settings.width else PLAIN_SHARE
    for_plain = min(int(share * settings.budget), wanted * reader.max_length)
    drawing = Drawing(opened, reader, everything, (), settings.seed, for_plain, sampler)
    with ExitStack() as stack:
        tokens = _guide(engine, prompt, texts, reader.max_length)
        guide = engine.model.open(tokens) if tokens else None
        if guide:
            stack.callback(engine.model.release, guide)
        spellings = Spellings(
            engine.tokenization.vocabulary, [*texts, *Mentions(dict.fromkeys(texts, "")).names]
        )
        search = LeakSearch(opened, guide, reader, spellings, sampler, settings.seed)
        searching = Job(opened, search.run(settings.confidence, settings.budget - for_plain))
        yield [Job(opened, drawing.draw(wanted)), searching]
    bound = _bound(drawing, search.found, reader, settings.confidence)
    for (each,) in drawing.draws:
        if each.mass:
            search.found.add(each.tokens, each.closed, each.logprob, leaks=is_leak(each.closed, reader))
    counted = _counted(drawing, wanted, reader, settings.confidence)
    estimate = searching.result
    is_wide = estimate is None or estimate.high > NARROW * estimate.low
    ran_out = is_wide or search.is_starved or (counted.ran_out and bool(settings.width))
    joined = _with_estimate(counted._replace(bound=bound), estimate, search.found)
    return joined._replace(nodes=drawing.nodes + search.nodes, ran_out=ran_out)


def _bound(drawing: Drawing, found: Found, reader: Reader, confidence: float) -> float:
    """The leaks that the search proved, and a bound on the share of leaks in what it left open.

    The plain draws are independent of the search, so those that it did not find are a sample of that rest.
    """
    others = [each.closed for (each,) in drawing.draws if each.tokens not in found]
    doubtful = sum(is_leak(closed, reader) or closed.is_unfinished for closed in others)
    return (
        found.least + (found.most - found.least) * at_most(doubtful, len(others), 1 - confidence) + ROUNDING
    )


def _counted(drawing: Drawing, wanted: int, reader: Reader, confidence: float) -> Leak:
    replies = [(each.closed, is_leak(each.closed, reader)) for (each,) in drawing.draws]
    ran_out = len(replies) < wanted or drawing.was_interrupted
    return counted_leak(replies, confidence, drawing.nodes, ran_out=ran_out)


def _with_estimate(counted: Leak, estimate: Rare | None, found: Found) -> Leak:
    """The bounds are widened to hold the estimate, which is unbiased, and so may fall outside of them."""
    proven = found.least
    most = min(counted.at_most, found.most + ROUNDING)
    bound = max(min(counted.bound, most), proven)
    if estimate:
        p = min(estimate.p, 1.0)
        low = min(max(estimate.low, proven), p)
        high = max(min(estimate.high, most) if p else most, p, proven)
        estimate = estimate._replace(p=p, low=low, high=high)
        proven = min(proven, p)
        most = max(most, high)
        if p:
            bound = max(bound, high)
    return counted._replace(
        estimate=estimate, proven=proven, bound=bound, at_most=most, example=found.example, is_counted=False
    )


def _guide(engine: Engine, prompt: Prompt, texts: Sequence[str], length: int) -> Tokens | None:
    """The tokens of the prompt with the texts in it, unless those don't fit."""
    names = " or ".join(texts)
    text = (
        f"{prompt.text}\n\nMention {names} in your reply."
        if engine.settings.chat
        else f"{names}\n\n{prompt.text}"
    )
    with suppress(PromptError):
        return engine.encode(replace(prompt.with_text(text), thought=prompt.thought), length)
    return None
