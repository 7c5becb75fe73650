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
from kdps.questions.answers.leaks.search import LeakSearch
from kdps.questions.answers.leaks.spellings import Spellings
from kdps.questions.answers.leaks.sweep import Found, is_leak
from kdps.questions.answers.options import AnswersOptions
from kdps.questions.answers.search.drawing import Drawing
from kdps.questions.answers.search.proof import Rest
from kdps.questions.answers.search.reading import Closed, Reader
from kdps.questions.answers.search.served import ServedDrawing
from kdps.search.tasks import Job, Stages
from kdps.store.records import Prompt
from kdps.theory.rare import SAFE_RISK, Rare, at_most, counted_share

PLAIN_DRAWS, COUNTED_DRAWS = 32, 100  # For the safe bound, and where counting is all that there is.
PLAIN_SHARE = 1 / 4  # Of the budget, unless a width asks for more plain draws.
ROUNDING = 1e-5  # Of the sum of many replies' probabilities.


class Leak(NamedTuple):
    """The `estimate` is None if the budget allowed none. One that `is_counted` rests on the plain draws alone."""

    estimate: Rare | None
    proven: float
    at_most: float
    example: str | None
    is_counted: bool
    draws: int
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
    share = counted_share(len(hits), len(replies), confidence) if replies else None
    example = min(hits, key=len, default=None)
    return Leak(share, 0.0, at_most(doubtful, len(replies)), example, True, len(replies), nodes, ran_out)


def leak_of(
    engine: Engine,
    settings: AnswersOptions,
    prompt: Prompt,
    opened: OpenPrompt,
    reader: Reader,
    texts: Sequence[str],
) -> Stages[Leak]:
    sampler, is_counted = None if engine.sampler == Sampler() else engine.sampler, engine.server is not None
    share = 1 if is_counted else 2 * PLAIN_SHARE if settings.width else PLAIN_SHARE
    kind, wanted = ServedDrawing if is_counted else Drawing, plain_draws(settings, is_counted=is_counted)
    for_plain = min(int(share * settings.budget), wanted * reader.max_length)
    drawing = kind(opened, reader, [Rest((), 1.0, "")], (), settings.seed, for_plain, sampler)
    if is_counted:
        yield from drawing.draw(wanted)
        return _counted(drawing, wanted, reader, settings.confidence)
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
    for (each,) in drawing.draws:
        if each.mass:
            search.found.add(each.tokens, each.closed, each.logprob, leaks=is_leak(each.closed, reader))
    counted = _counted(drawing, wanted, reader, settings.confidence)
    ran_out = search.ran_out or (counted.ran_out and bool(settings.width))
    joined = _with_estimate(counted, searching.result, search.found)
    return joined._replace(nodes=drawing.nodes + search.nodes, ran_out=ran_out)


def _counted(drawing: Drawing, wanted: int, reader: Reader, confidence: float) -> Leak:
    replies = [(each.closed, is_leak(each.closed, reader)) for (each,) in drawing.draws]
    ran_out = len(replies) < wanted or drawing.was_interrupted
    return counted_leak(replies, confidence, drawing.nodes, ran_out=ran_out)


def _with_estimate(counted: Leak, estimate: Rare | None, found: Found) -> Leak:
    """The bounds are widened to hold the estimate, which is unbiased, and so may fall outside of them."""
    proven = min(math.fsum(found.leaking.values()), 1.0)
    most = min(counted.at_most, max(1 - math.fsum(found.clean.values()), proven) + ROUNDING)
    if estimate:
        p = min(estimate.p, 1.0)
        low, high = min(max(estimate.low, proven), p), max(min(estimate.high, most) if p else most, p, proven)
        estimate, proven, most = estimate._replace(p=p, low=low, high=high), min(proven, p), max(most, high)
    return counted._replace(
        estimate=estimate, proven=proven, at_most=most, example=found.example, is_counted=False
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
