"""Where a traced response's answer is decided: at the closest position whose rival token leads to another."""

from dataclasses import replace
from typing import NamedTuple

from kdps.grading.interface import Rule
from kdps.models.engine import Engine
from kdps.models.interface import OpenPrompt
from kdps.models.prefixes import Tokens
from kdps.questions.results import answering, response_text
from kdps.questions.trace_result import TraceResult
from kdps.search.forks import Forks
from kdps.search.leaders import Response
from kdps.search.rules import Rules
from kdps.search.tasks import Job, Stages


class _Continued(NamedTuple):
    tokens: Tokens
    is_cut_off: bool
    nodes: int


def probed(
    engine: Engine,
    rules: Rules,
    rule: Rule,
    prompt: OpenPrompt,
    result: TraceResult,
    rivals: dict[int, Response],
) -> Stages[TraceResult]:
    """The result with its answer, and with the smallest gap at which greedy decoding would end at another."""
    response, positions = tuple(result.response_tokens or ()), result.trace or []
    rules, answer = answering(rules, engine, rule), rule.answer(response_text(engine, response))
    gaps = {at: abs((positions[at]["logprob"] or 0.0) - rival.logprob) for at, rival in rivals.items()}
    closest: list[int] = []
    for at in sorted(gaps, key=gaps.__getitem__):
        if len(closest) < engine.settings.probe and not _is_settled(rules, response[:at]):
            closest.append(at)
    jobs = [Job(prompt, _greedily(rules, prompt, response[:at] + rivals[at].tokens)) for at in closest]
    yield jobs

    ends = [(at, job.result) for at, job in zip(closest, jobs, strict=True) if job.result]
    nodes = result.nodes + sum(end.nodes for _, end in ends)
    result = replace(result, answer=answer, probed=len(closest), nodes=nodes)
    for at, end in ends:
        if (other := rule.answer(text := response_text(engine, end.tokens))) != answer:
            return replace(
                result,
                answer_gap=gaps[at],
                answer_position=at,
                rival_answer=other,
                rival_response=text,
                rival_cut_off=end.is_cut_off,
            )
    return result


def _greedily(rules: Rules, prompt: OpenPrompt, tokens: Tokens) -> Stages[_Continued]:
    """The tokens, continued with the likeliest until the response ends or its answer is settled."""
    nodes = 0
    while (verdict := rules.judge(tokens)) == "open" and not _is_settled(rules, tokens):
        yield [forks := Forks(prompt, prompt.prefixes.path(tokens)[-1:])]
        nodes += 1
        ((leaders, _),) = forks.races
        allowed = (
            each.tokens
            for each in filter(None, (leaders.best, leaders.runner_up))
            if rules.judge(tokens + each.tokens) != "barred"
        )
        if not (following := next(allowed, ())):
            break
        tokens += following
    return _Continued(tokens, verdict == "length" and not _is_settled(rules, tokens), nodes)


def _is_settled(rules: Rules, tokens: Tokens) -> bool:
    return rules.settled is not None and rules.settled(tokens) is not None
