"""The gap between whole responses, by exact search or by sampling."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypedDict

from kdps.errors import Notify
from kdps.models.interface import OpenPrompt, Sampler
from kdps.models.prefixes import Tokens
from kdps.options.groups import Thresholds
from kdps.options.settings import Settings
from kdps.questions.measure.error_bounds import BoundColumns, LocalColumns, PaperColumns
from kdps.questions.measure.options import MeasureOptions
from kdps.questions.measure.ranking import RANKED, Ranked, ranking_of
from kdps.questions.measure.targets import open_target, other_spellings
from kdps.runner.question import Question
from kdps.runner.races import answering, race_result, with_margin
from kdps.search.best_first import Search, SearchOptions
from kdps.search.exact import ExactSearch
from kdps.search.ladder import LadderSearch
from kdps.search.leaders import Leaders, Response, logprob
from kdps.search.sampled import Drawn, SampledSearch
from kdps.search.scoring import Scoring
from kdps.search.stopping import Ending, StoppingCriteria
from kdps.search.tasks import Stages
from kdps.sources.interface import Plan, Source, Spelling
from kdps.sources.tree.source import tree_of
from kdps.store.prompt_table import PromptTable
from kdps.store.records import Prompt, RaceResult, Result
from kdps.theory.bounds import PaperBounds, draws_needed, local_confidence, local_error, share_interval
from kdps.theory.certificate import Certificate
from kdps.theory.strata import stratum

# A target far under the best response may have a better wording that no budget would find. Once the gap is
# proven, the search for it ends at this fraction of the budget.
MARGIN_SHARE = 20


class KeyShare(TypedDict):
    """An answer's share of the draws, with its 95% interval."""

    key: str
    share: float
    low: float
    high: float


class Rung(TypedDict):
    """The estimate from the first `k` draws."""

    k: int
    gap: float | None
    best_logprob: float | None
    r_k: float | None
    r_k_local: float | None


@dataclass(frozen=True, slots=True, kw_only=True)
class ResponsesResult(RaceResult):
    best_count: int | None = None
    key_shares: list[KeyShare] | None = None
    r_k: float | None = None
    r_k_local: float | None = None
    ladder: list[Rung] | None = None
    best_chance: float | None = None
    near_chance: float | None = None
    # For the exact plane, and not exported: the likeliest responses, and a bound on all others.
    ranking: list[Ranked] | None = None
    unranked: float | None = None


class Responses(Question[ResponsesResult]):
    """Which two responses are the likeliest of all, and how far apart are they?"""

    result_type = ResponsesResult
    settings: MeasureOptions
    due_fields = (*Question.due_fields, "margin_proven")
    long_fields = ("ladder", "key_shares")

    def plan(self, source: Source, prompt: Prompt) -> Plan[Result]:
        tree = tree_of(source)
        engine = tree.engine
        stopping = tree.stopping_for(prompt)
        settings = self.settings
        target = None
        sampler = Sampler(settings.temperature, settings.top_k, settings.top_p)
        spelled: set[Tokens] = set()
        row = self.row_answers(source, prompt)
        if row.rule:
            stopping = answering(stopping, engine, row.rule)
        bare = [] if engine.labels else [engine.tokenization.spell(prompt, text) for text in row.targets]
        if settings.target is not None:
            target, spelled = open_target(engine, stopping, prompt, row, bare)

        is_plain = settings.method == "exact" and settings.decide is None and not engine.server
        is_ranked = is_plain and bool(target or engine.labels) and not settings.traits.is_yes_or_no

        def stages(opened: OpenPrompt) -> Stages[Result]:
            # Of single tokens, the search sees all anyway.
            leaders = Leaders(
                settings.eta, target, ranked=RANKED if is_ranked and stopping.max_length == 1 else 0
            )
            if target:
                # The target's spellings join the race, unless that is among draws or keeps a list of near ones.
                offer = leaders.offer if settings.method == "exact" and settings.eta is None else target.offer
                scoring = Scoring(opened, spelled)
                yield [scoring]
                for tokens in spelled:
                    if scoring.logprobs[tokens] > -math.inf:
                        key = stopping.key(tokens) if stopping.key else None
                        ending: Ending = "stop" if stopping.judge(tokens) == "stop" else "length"
                        offer(Response(tokens, scoring.logprobs[tokens], ending, key))
            search = self._search(opened, stopping, sampler, leaders)
            yield [search]

            certificate = search.certificate()
            result = race_result(ResponsesResult, engine, search.leaders, certificate)
            unexplored = search.unexplored
            if (
                target
                and target.closed
                and engine.labels is None
                and logprob(target.right) < max(unexplored, leaders.floor)
            ):
                most = settings.budget // MARGIN_SHARE
                if not (yield from other_spellings(engine, stopping, opened, row.targets, target, most)):
                    unexplored = math.inf
            result = with_margin(result, target, unexplored)
            result = replace(result, nodes=search.nodes, note=_note(search, certificate, settings))
            if is_ranked:
                found = yield from ranking_of(engine, search, settings.budget - search.nodes)
                result = replace(
                    result, ranking=found.ranked, unranked=found.rest, nodes=result.nodes + found.nodes
                )
            if isinstance(search, SampledSearch):
                result = self._with_draws(result, search)
            elif not self._is_decided(certificate):  # A larger budget has nothing to add to a decided prompt.
                result = replace(result, budget=settings.budget)
            if (
                settings.eta is not None
                and leaders.best
                and leaders.runner_up
                and certificate.status == "exact"
            ):
                # A search cut short of s₂ − η has found too few near responses, which only weakens the bound.
                near = [response.tokens for response in leaders.near]
                scoring = Scoring(opened, [leaders.best.tokens, *near], sampler)
                yield [scoring]
                result = replace(
                    result,
                    best_chance=math.exp(scoring.logprobs[leaders.best.tokens]),
                    near_chance=sum(math.exp(scoring.logprobs[tokens]) for tokens in near),
                )
            return result

        given = [Spelling("target", tokens) for tokens in bare]
        return Plan(stages, length=settings.max_new_tokens, given=given)

    def decided(self, prompts: PromptTable, notify: Notify) -> Settings:
        if "choices" in prompts.column_names and not self.settings.choices and self.settings.eta is None:
            notify("The column 'choices' is not used. Add --choices choices to compare only those answers.")
        return super().decided(prompts, notify)

    def epsilon(self, given: float | None) -> float | None:
        return self.settings.decide if given is None else given

    def columns(self) -> list[str]:
        settings = self.settings
        names = ["budget" if settings.method == "exact" else "best_count", *self._answer_columns()]
        if settings.rule and settings.all_samples:
            names.append("key_shares")
        names += self._target_columns()
        if settings.all_samples:
            names += "r_k", "r_k_local", *PaperColumns.__annotations__
        if settings.ladder:
            names.append("ladder")
        if settings.eta is not None:
            names += "best_chance", "near_chance", *LocalColumns.__annotations__
        return names

    def derived(self, result: ResponsesResult, thresholds: Thresholds) -> BoundColumns:
        settings = self.settings
        columns = BoundColumns()
        if result.r_k is not None and result.best_logprob is not None:
            paper = PaperBounds(settings.k, result.best_logprob, result.r_k)
            columns["epsilon_tail"] = paper.tail
            columns["theorem_4_6"] = paper.error(thresholds.delta)
            columns["theorem_4_6_confidence"] = paper.confidence(thresholds.delta)
            columns["theorem_4_7"] = paper.expected_error
            columns["corollary_4_8"] = paper.chance_above(thresholds.lambda_)
        if result.best_chance is not None and result.near_chance is not None:
            columns["local_bound"] = local_error(result.gap or 0.0, settings.eta or 0.0)
            columns["local_confidence"] = local_confidence(result.best_chance, result.near_chance, settings.k)
            columns["k_needed"] = draws_needed(result.best_chance, result.near_chance, thresholds.delta)
        return columns

    def _is_unproven(self, stored: ResponsesResult) -> bool:
        return stored.status == "bounded" or stored.margin_proven is False

    def _search(
        self, prompt: OpenPrompt, stopping: StoppingCriteria, sampler: Sampler, leaders: Leaders
    ) -> Search:
        settings = self.settings
        shared = SearchOptions(leaders=leaders, enough=None if settings.decide is None else self._is_decided)
        if settings.method == "exact":
            if leaders.target and not leaders.target.closed:
                most = settings.budget // MARGIN_SHARE
                shared["enough"] = lambda certificate: certificate.status == "exact" and search.nodes >= most
            search: Search = ExactSearch(prompt, stopping, settings.budget, **shared)
            return search
        prune = not settings.all_samples
        if settings.ladder:
            return LadderSearch(
                prompt, stopping, sampler, ks=settings.ladder, seed=settings.seed, prune=prune
            )
        return SampledSearch(
            prompt, stopping, sampler, k=settings.k, seed=settings.seed, prune=prune, **shared
        )

    def _is_decided(self, certificate: Certificate) -> bool:
        epsilon = self.settings.decide
        tolerance = self.manifest.tolerance
        return (
            epsilon is not None
            and stratum(certificate.low, certificate.high, epsilon, tolerance) != "undecided"
        )

    def _with_draws(self, result: ResponsesResult, search: SampledSearch) -> ResponsesResult:
        """The result with what only the sampled method finds."""
        settings = self.settings
        drawn = search.drawn if settings.all_samples else []
        r_k, r_k_local = _diameters(drawn, settings.k)
        result = replace(result, best_count=search.best_count, r_k=r_k, r_k_local=r_k_local)
        if settings.rule and settings.all_samples:
            counts: Counter[str] = Counter()
            for each in drawn:
                counts[each.response.key or ""] += each.times
            result = replace(
                result, key_shares=[_share(key, n, settings.k) for key, n in counts.most_common()]
            )
        if isinstance(search, LadderSearch):
            result = replace(result, ladder=[_rung(k, leaders, drawn) for k, leaders in search.rungs.items()])
        return result


def _diameters(drawn: Sequence[Drawn], k: int) -> tuple[float | None, float | None]:
    """R_K and R′_K of the first `k` draws: from the best response to the worst, and to the third."""
    scores = sorted((each.response.logprob for each in drawn if each.first < k), reverse=True)
    return scores[0] - scores[-1] if scores else None, scores[0] - scores[2] if len(scores) > 2 else None


def _share(key: str, count: int, k: int) -> KeyShare:
    low, high = share_interval(count, k)
    return KeyShare(key=key, share=count / k, low=low, high=high)


def _rung(k: int, leaders: Leaders, drawn: Sequence[Drawn]) -> Rung:
    best = leaders.best
    runner_up = leaders.runner_up
    gap = best.logprob - runner_up.logprob if best and runner_up else None
    r_k, r_k_local = _diameters(drawn, k)
    return Rung(k=k, gap=gap, best_logprob=best.logprob if best else None, r_k=r_k, r_k_local=r_k_local)


def _note(search: Search, certificate: Certificate, settings: MeasureOptions) -> str | None:
    """Why there is no gap, or no margin."""
    leaders = search.leaders
    if leaders.runner_up:
        return (
            "No response with the target was found. It may be longer than --max-new-tokens."
            if leaders.target and not leaders.target.right
            else None
        )
    if certificate.status == "exact":
        return "No second response is possible."
    if isinstance(search, SampledSearch):
        if not leaders.best:
            return "Every draw stopped before --min-new-tokens."
        return f"Every draw that counts was the same {'answer' if settings.rule else 'response'}."
    return (
        "No runner-up was found within the budget."
        if leaders.best
        else "No response was found within the budget. Each of its tokens takes a node, so raise --budget."
    )
