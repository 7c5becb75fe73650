"""The steps that the questions share: from a run's settings to its rules, and from a search to a result."""

from dataclasses import replace
from functools import partial

from kdps.grading.rules import Rule, key_of, rule_named
from kdps.models.engine import Engine
from kdps.models.interface import Tokens
from kdps.search.leaders import Leaders, Target, logprob
from kdps.search.rules import Rules, StopStrings
from kdps.store.records import R
from kdps.theory.certificate import Certificate


def response_rules(engine: Engine) -> Rules:
    """When a response ends under the engine's settings, and which answer it gives."""
    settings, strings, key = engine.settings, None, None
    if settings.stop:
        strings = StopStrings(engine.tokenization.stop_suspects(), engine.tokenization.completes_stop)
    if settings.same_answer:
        key = partial(_key, engine, rule_named(settings.same_answer))
    return Rules(
        settings.max_new_tokens,
        min_length=settings.min_new_tokens,
        stop_tokens=engine.stop_tokens,
        stop_strings=strings,
        key=key,
    )


def _key(engine: Engine, rule: Rule, tokens: Tokens) -> str:
    """The response's answer. A stop token is no part of it, and neither is a stop string or what follows."""
    text = engine.decode(tokens[:-1] if tokens[-1] in engine.stop_tokens else tokens)
    for stop in engine.settings.stop:
        text = text.partition(stop)[0]
    return key_of(rule(text))


def race_result(
    result_type: type[R], engine: Engine, leaders: Leaders, certificate: Certificate, *, skip: int = 0
) -> R:
    """A result with the gap and the two leading responses. The runner sets its index.

    The first `skip` tokens of the responses were given, and are left out.
    """
    result = result_type(
        index=0,
        status=certificate.status,
        gap=certificate.gap,
        potential=None if certificate.gap is None else certificate.gap**2,
        gap_low=certificate.low,
        gap_high=certificate.high,
    )
    if not leaders.best:
        return result
    best = leaders.best.tokens[skip:]
    result = replace(
        result,
        best=engine.decode(best),
        best_tokens=list(best),
        best_logprob=leaders.best.logprob,
        best_ending=leaders.best.ending,
        best_key=leaders.best.key,
    )
    if not leaders.runner_up:
        return result
    runner_up = leaders.runner_up.tokens[skip:]
    fork = next(at for at, token in enumerate(best) if token != runner_up[at])
    return replace(
        result,
        runner_up=engine.decode(runner_up),
        runner_up_tokens=list(runner_up),
        runner_up_logprob=leaders.runner_up.logprob,
        runner_up_key=leaders.runner_up.key,
        fork=fork,
        fork_prefix=engine.decode(best[:fork]),
        fork_best=engine.decode(best[fork : fork + 1]),
        fork_runner_up=engine.decode(runner_up[fork : fork + 1]),
    )


def with_margin(result: R, target: Target | None, unexplored: float) -> R:
    """The result with how far the best right response is ahead of the best wrong one."""
    if target is None or not (target.right or target.wrong):
        return result
    return replace(
        result,
        correct=logprob(target.right) > logprob(target.wrong),
        margin=target.right.logprob - target.wrong.logprob if target.right and target.wrong else None,
        margin_proven=unexplored <= target.floor,
    )
