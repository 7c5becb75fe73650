"""The steps that the questions share: from a rule to stopping criteria, and from a search to a result."""

from collections.abc import Sequence
from dataclasses import replace

from kdps.grading.interface import Rule
from kdps.grading.reading import Reading
from kdps.grading.stops import before_stop, certain_part
from kdps.models.engine import Engine
from kdps.models.prefixes import Tokens, shared_length
from kdps.search.leaders import Leaders, Target, logprob
from kdps.search.stopping import StoppingCriteria
from kdps.store.records import Prompt, Race
from kdps.store.replies import Reply
from kdps.theory.certificate import Certificate


def answering(stopping: StoppingCriteria, engine: Engine, rule: Rule) -> StoppingCriteria:
    """The criteria for a race between answers, and not between their wordings."""

    def settled(tokens: Tokens) -> str | None:
        text = certain_part(engine.decode(tokens), engine.settings.stops)
        return rule.key(text) if rule.is_settled and rule.is_settled(text) else None

    return stopping.with_answers(
        lambda tokens: rule.key(response_text(engine, tokens)), settled if rule.is_settled else None
    )


def response_text(engine: Engine, tokens: Tokens) -> str:
    """A response's text: without its stop token, and cut before the first stop string."""
    text = engine.decode(tokens[:-1] if tokens[-1] in engine.stop_tokens else tokens)
    return before_stop(text, engine.settings.stops)


def answer_in(engine: Engine, rule: Rule, text: str, *, is_cut_off: bool) -> str | None:
    """A greedy reply's answer. It has none if kdps's own limit ends it before it has given one."""
    reading = Reading(rule, engine.settings.stops, engine.settings.whole_replies, reads_empty=True)
    reply = Reply(text, ending="length" if is_cut_off else "stop")
    return reading.one(reply, is_greedy=True).answer


def race_result(
    result_type: type[Race], engine: Engine, leaders: Leaders, certificate: Certificate, *, skip: int = 0
) -> Race:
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
    fork = shared_length([best, runner_up])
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


def with_margin(result: Race, target: Target | None, unexplored: float) -> Race:
    """The result with how far the best right response is ahead of the best wrong one."""
    if target is None or not (target.right or target.wrong):
        return result
    return replace(
        result,
        correct=logprob(target.right) > logprob(target.wrong),
        margin=target.right.logprob - target.wrong.logprob if target.right and target.wrong else None,
        margin_proven=unexplored <= target.floor,
    )


def usual_spellings(
    engine: Engine, prompt: Prompt, texts: Sequence[str], bare: Sequence[Tokens]
) -> list[Tokens]:
    """The texts' `bare` tokens, and those with each way to stop."""
    stopped = (text + stop for text in texts for stop in engine.settings.stops)
    spellings = [*bare, *(engine.tokenization.spell(prompt, text) for text in stopped)]
    return spellings + [(*tokens, stop) for tokens in bare for stop in engine.stop_tokens]
