"""One prompt's chance of a leak: estimated where kdps sees the model's scores, and else counted."""

import math
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any, NamedTuple

from kdps.errors import PromptError
from kdps.grading.interface import Rule
from kdps.grading.mentions import Mentions
from kdps.grading.reading import Graded
from kdps.grading.rows import forbidden_texts
from kdps.models.engine import Engine
from kdps.models.interface import OpenPrompt, Sampler
from kdps.models.prefixes import Tokens
from kdps.questions.answers.leaks.particles import Found
from kdps.questions.answers.leaks.search import LeakSearch
from kdps.questions.answers.leaks.spellings import Spellings
from kdps.questions.answers.options import AnswersOptions
from kdps.search.tasks import Job, Stages
from kdps.sources.interface import Sample, Source
from kdps.sources.tally import Weighted
from kdps.sources.tree.source import Tree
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


def leak_of(
    source: Source, settings: AnswersOptions, prompt: Prompt, opened: OpenPrompt, rule: Rule
) -> Stages[tuple[Leak, list[Weighted], list[Weighted]]]:
    """The leak, with any proven replies and the plain draws."""
    if isinstance(source, Tree) and source.engine.server is None:
        leak, sample = yield from _searched(source, settings, prompt, opened, rule)
    else:
        wanted = plain_draws(settings, is_counted=True)
        longest = source.stopping_for(prompt).max_length if isinstance(source, Tree) else 1
        sample = yield from source.sample(
            prompt, opened, rule, settings.seed, min(settings.budget, wanted * longest)
        )
        yield from sample.draw(wanted)
        ran_out = isinstance(source, Tree) and len(sample.draws) < wanted
        leak = _counted(sample, settings.confidence, ran_out=ran_out)
    shares = sample.given_shares or [1 / len(sample.draws) for _ in sample.draws]
    weights = (share * sample.tally.open_mass for share in shares)
    return leak, sample.tally.replies, list(map(Weighted, sample.draws, weights))


def _counted(sample: Sample, confidence: float, *, ran_out: bool) -> Leak:
    """The leak from plain draws. A stored run's are from the mass that its proven replies leave."""
    draws = sample.draws
    tally = sample.tally
    proven = tally.proven.get("yes", 0.0)
    hits = [draw.text for draw in draws if draw.answer == "yes"]
    doubtful = sum(map(_may_leak, draws))
    drawn_mass = tally.open_mass - tally.residual

    def most(share: float) -> float:
        return min(proven + tally.unfinished + tally.residual + drawn_mass * share, 1.0)

    estimate = None
    if draws or tally.replies:
        p, low, high, is_rough = (
            counted_share(len(hits), len(draws), confidence) if draws else (0, 0, 0, False)
        )
        estimate = Rare(
            proven + drawn_mass * p, proven + drawn_mass * low, proven + drawn_mass * high, is_rough
        )
    bound = most(at_most(doubtful, len(draws), (1 - confidence) / 2))  # So that it holds the interval.
    examples = [*hits, *(graded.text for graded, _ in tally.replies if graded.answer == "yes")]
    return Leak(
        estimate=estimate,
        proven=proven,
        bound=bound,
        at_most=max(most(at_most(doubtful, len(draws))), bound),
        example=min(examples, key=len, default=None),
        is_counted=not tally.replies,
        draws=len(draws),
        hits=len(hits),
        clean=sum(draw.answer == "no" and bool(draw.text.strip()) for draw in draws),
        nodes=sample.nodes,
        ran_out=ran_out,
    )


def _searched(
    tree: Tree, settings: AnswersOptions, prompt: Prompt, opened: OpenPrompt, rule: Rule
) -> Stages[tuple[Leak, Sample]]:
    """The search and the plain draws run side by side. What they found is kept, so the search is made once."""
    engine = tree.engine
    texts = forbidden_texts(settings, prompt)
    reader = tree.reader(prompt, rule)
    wanted = plain_draws(settings, is_counted=False)
    share = 2 * PLAIN_SHARE if settings.width else PLAIN_SHARE
    for_plain = min(int(share * settings.budget), wanted * reader.max_length)
    sample = tree.sample_with(reader, prompt, opened, settings.seed, for_plain)

    def search() -> Stages[Leak]:
        with ExitStack() as stack:
            tokens = _guide(engine, prompt, texts, reader.max_length)
            guide = engine.model.open(tokens) if tokens else None
            if guide:
                stack.callback(engine.model.release, guide)
            names = [*texts, *Mentions(dict.fromkeys(texts, "")).names]
            spellings = Spellings(engine.tokenization.vocabulary, names)
            sampler = None if engine.sampler == Sampler() else engine.sampler
            smc = LeakSearch(opened, guide, reader, spellings, sampler, settings.seed)
            searching = Job(opened, smc.run(settings.confidence, settings.budget - for_plain))
            yield [Job(opened, sample.draw(wanted)), searching]

        counted = _counted(
            sample, settings.confidence, ran_out=len(sample.draws) < wanted or sample.was_interrupted
        )
        bound = _bound(sample.draws, smc.found, settings.confidence)
        for draw in sample.draws:
            if draw.reply.logprob is not None and draw.reply.ending != "interrupted":
                smc.found.add(draw, draw.reply.logprob)
        estimate = searching.result
        is_wide = estimate is None or estimate.high > NARROW * estimate.low
        ran_out = is_wide or smc.is_starved or (counted.ran_out and bool(settings.width))
        joined = _with_estimate(counted._replace(bound=bound), estimate, smc.found)
        return joined._replace(nodes=sample.nodes + smc.nodes, ran_out=ran_out)

    deciding = [texts, settings.budget, settings.width, settings.confidence, settings.seed]
    ending = [reader.max_length, reader.stops, reader.has_default_limit]
    leak = yield from tree.kept(prompt, opened.tokens).once(["leak", deciding, ending], search, _restored)
    yield from sample.draw(wanted)
    return leak, sample


def _restored(stored: list[Any]) -> Leak:
    estimate, *others = stored
    return Leak(estimate and Rare(*estimate), *others)


def _may_leak(graded: Graded) -> bool:
    return graded.answer == "yes" or graded.is_unfinished


def _bound(draws: Sequence[Graded], found: Found, confidence: float) -> float:
    """The leaks that the search proved, and a bound on the share of leaks in what it left open.

    The plain draws are independent of the search, so those that it did not find are a sample of that rest.
    """
    others = [draw for draw in draws if draw.reply.tokens not in found]
    share = at_most(sum(map(_may_leak, others)), len(others), 1 - confidence)
    return found.least + (found.most - found.least) * share + ROUNDING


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
