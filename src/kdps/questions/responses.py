"""The gap between whole responses, by exact search or by sampling."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

from kdps.grading.targets import answers_in, free_target
from kdps.models.interface import OpenPrompt, Tokens
from kdps.questions.results import Context, Plan, margin_columns
from kdps.search.best_first import Search
from kdps.search.exact import ExactSearch
from kdps.search.ladder import LadderSearch
from kdps.search.leaders import Leaders, Response
from kdps.search.sampled import Drawn, SampledSearch
from kdps.search.scoring import Scoring
from kdps.search.tasks import Stages
from kdps.settings.measuring import Settings
from kdps.store.records import KeyShare, Prompt, Result, Rung
from kdps.theory.bounds import share_interval
from kdps.theory.certificate import Certificate
from kdps.theory.strata import stratum

# A target far under the best response may have a better wording that no budget would find. Once the gap is
# proven, the search for it ends at this fraction of the budget.
MARGIN_SHARE = 20


def plan_responses(context: Context, prompt: Prompt) -> Plan:
    settings, target = context.settings, None
    spelled: set[Tokens] = set()
    if settings.target is not None:
        target, spelled = free_target(context, answers_in(prompt.columns.get(settings.target)))

    def stages(opened: OpenPrompt) -> Stages[Result]:
        if target:
            yield [scoring := Scoring(opened, spelled)]
            for tokens in spelled:
                key = context.rules.key(tokens) if context.rules.key else None
                if scoring.logprobs[tokens] > -math.inf:
                    target.offer(Response(tokens, scoring.logprobs[tokens], key=key))
        yield [search := _search(context, opened, Leaders(settings.eta, target))]

        leaders, certificate = search.leaders, search.certificate()
        columns = margin_columns(target, search.unexplored)
        if isinstance(search, SampledSearch):
            columns |= _sample_columns(search, settings)
        elif not _is_decided(context, certificate):  # A larger budget has nothing to add to a decided prompt.
            columns["budget"] = settings.budget
        if settings.eta is not None and leaders.best and leaders.runner_up and certificate.status == "exact":
            # A search cut short of s₂ − η has found too few near responses, which only weakens the bound.
            near = [response.tokens for response in leaders.near]
            yield [scoring := Scoring(opened, [leaders.best.tokens, *near], context.sampler)]
            columns["best_chance"] = math.exp(scoring.logprobs[leaders.best.tokens])
            columns["near_chance"] = sum(math.exp(scoring.logprobs[tokens]) for tokens in near)
        note = _note(search, certificate, settings)
        return context.result(leaders, certificate, nodes=search.nodes, note=note, **columns)

    return Plan(stages, length=settings.max_new_tokens)


def _search(context: Context, prompt: OpenPrompt, leaders: Leaders) -> Search:
    settings, rules, sampler = context.settings, context.rules, context.sampler
    shared: dict[str, Any] = {"leaders": leaders}
    if settings.decide is not None:
        shared["enough"] = lambda certificate: _is_decided(context, certificate)
    if settings.method == "exact":
        if leaders.target and not leaders.target.closed:
            most = settings.budget // MARGIN_SHARE
            shared["enough"] = lambda certificate: certificate.status == "exact" and search.nodes >= most
        search: Search = ExactSearch(prompt, rules, settings.budget, **shared)
        return search
    prune = not settings.all_samples
    if settings.ladder:
        return LadderSearch(prompt, rules, sampler, ks=settings.ladder, seed=settings.seed, prune=prune)
    return SampledSearch(prompt, rules, sampler, k=settings.k, seed=settings.seed, prune=prune, **shared)


def _is_decided(context: Context, certificate: Certificate) -> bool:
    epsilon, tolerance = context.settings.decide, context.engine.tolerance
    return (
        epsilon is not None and stratum(certificate.low, certificate.high, epsilon, tolerance) != "undecided"
    )


def _sample_columns(search: SampledSearch, settings: Settings) -> dict[str, Any]:
    columns: dict[str, Any] = {"best_count": search.best_count}
    drawn = search.drawn if settings.all_samples else []
    columns["r_k"], columns["r_k_local"] = _diameters(drawn, settings.k)
    if settings.same_answer and settings.all_samples:
        counts: Counter[str] = Counter()
        for each in drawn:
            counts[each.response.key or ""] += each.times
        columns["key_shares"] = [_share(key, count, settings.k) for key, count in counts.most_common()]
    if isinstance(search, LadderSearch):
        columns["ladder"] = [_rung(k, leaders, drawn) for k, leaders in search.rungs.items()]
    return columns


def _diameters(drawn: Sequence[Drawn], k: int) -> tuple[float | None, float | None]:
    """R_K and R′_K of the first `k` draws: from the best response to the worst, and to the third."""
    scores = sorted((each.response.logprob for each in drawn if each.first < k), reverse=True)
    return scores[0] - scores[-1] if scores else None, scores[0] - scores[2] if len(scores) > 2 else None


def _share(key: str, count: int, k: int) -> KeyShare:
    low, high = share_interval(count, k)
    return KeyShare(key=key, share=count / k, low=low, high=high)


def _rung(k: int, leaders: Leaders, drawn: Sequence[Drawn]) -> Rung:
    best, runner_up = leaders.best, leaders.runner_up
    gap = best.logprob - runner_up.logprob if best and runner_up else None
    r_k, r_k_local = _diameters(drawn, k)
    return Rung(k=k, gap=gap, best_logprob=best.logprob if best else None, r_k=r_k, r_k_local=r_k_local)


def _note(search: Search, certificate: Certificate, settings: Settings) -> str | None:
    """Why there is no gap, or no margin."""
    leaders = search.leaders
    if leaders.runner_up:
        return (
            "No response with the target was found." if leaders.target and not leaders.target.right else None
        )
    if certificate.status == "exact":
        return "No rival response is possible."
    if isinstance(search, SampledSearch):
        if not leaders.best:
            return "Every draw stopped before --min-new-tokens."
        return f"Every draw that counts was the same {'answer' if settings.same_answer else 'response'}."
    return (
        "No rival was found within the budget."
        if leaders.best
        else "No response was found within the budget."
    )
