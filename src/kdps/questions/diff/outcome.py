"""Each rival against the first model, from their runs."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from kdps.escaping import counted, out_of
from kdps.grading.defaults import rule_sentence
from kdps.options.sampler_words import sampler_sentence
from kdps.questions.answers.result import OddsResult
from kdps.questions.diff.cases import Case, DiffRow
from kdps.questions.diff.figures import DiffSummary, Figures, ModelFigures, RivalFigures, figures_of
from kdps.questions.diff.gate import matches_nothing, objections
from kdps.questions.diff.options import DiffOptions
from kdps.questions.diff.result import DiffResult
from kdps.report.comparing import group_of
from kdps.runner.run import Run
from kdps.store.manifest import Manifest

READ_FIRST = 5
OFTEN_CUT_OFF = 0.2


class ModelRuns(NamedTuple):
    """A model's greedy run, and its run of `kdps answers` if a temperature was given."""

    name: str
    greedy: Run
    odds: Run | None


class Difference:
    """`cases` has each rival's prompts, by its name.

    `first` is the first model against itself, with odds from another seed than those in `first_odds`.
    """

    def __init__(
        self,
        first: ModelRuns,
        first_odds: Run | None,
        rivals: Sequence[ModelRuns],
        options: DiffOptions,
    ) -> None:
        self._options, self._first = options, first.greedy
        self._own = first.greedy.results_as(DiffResult)
        self._odds = first_odds.results_as(OddsResult) if first_odds else None
        self.cases = {rival.name: self._cases(rival) for rival in rivals}
        comparisons = list(map(self._judged, rivals))
        self.summary = DiffSummary(
            model=first.name,
            answer=first.greedy.manifest.settings.rule,
            rule=rule_sentence(first.greedy.manifest.settings),
            by=options.by,
            limits=options.limits,
            passed=all(each["passed"] for each in comparisons) if options.limits else None,
            noise=self._figures(first, self._cases(first)),
            comparisons=comparisons,
        )

    def prompt_table(self) -> list[DiffRow]:
        return [case.row(name) for name, cases in self.cases.items() for case in cases]

    def _cases(self, model: ModelRuns) -> list[Case]:
        by, odds, cases = self._options.by, model.odds.results_as(OddsResult) if model.odds else None, []
        results = model.greedy.results_as(DiffResult)
        for at, (prompt, own, result) in enumerate(zip(self._first.prompts, self._own, results, strict=True)):
            pair = (self._odds[at], odds[at]) if self._odds and odds else None
            error = next((each.error for each in (own, result, *(pair or ())) if each.error), None)
            if error:
                result, pair = replace(DiffResult(index=at, status="error"), error=error), None
            cases.append(Case(prompt, None if by is None else group_of(prompt, by), result, pair))
        return cases

    def _figures(self, model: ModelRuns, cases: Sequence[Case]) -> ModelFigures:
        manifest, groups = model.greedy.manifest, defaultdict(list)
        has_target = manifest.settings.target is not None
        for case in cases:
            if case.group is not None:
                groups[case.group].append(case)
        return {
            "model": model.name,
            "runs_as": _runs_as(manifest),
            "weight_bytes": manifest.weight_bytes,
            **figures_of(cases, has_target=has_target),
            "groups": {name: figures_of(own, has_target=has_target) for name, own in groups.items()},
        }

    def _judged(self, rival: ModelRuns) -> RivalFigures:
        cases, is_gated = self.cases[rival.name], bool(self._options.limits)
        figures, rule = self._figures(rival, cases), self._first.manifest.settings.rule or ""
        # A limit that the user gave is part of their deployment, and kdps's default isn't.
        cut_short = [case for case in cases if case.result.cut_short and self._options.whole_replies]
        against = list(objections(cases, figures, self._options, rule, cut_short)) if is_gated else []
        telling = [case for objection in against for case in objection.cases]
        if not against:
            unlike = (case for case in cases if case.result.differs or case.has_moved)
            telling = sorted(unlike, key=lambda case: case.urgency)
        return {
            **figures,
            "warnings": list(_warnings(self._first.manifest, rival.greedy.manifest, cases, figures)),
            "passed": not against if is_gated else None,
            "reasons": [objection.reason for objection in against],
            "read_first": list(dict.fromkeys(case.result.index for case in telling))[:READ_FIRST],
        }


def _runs_as(manifest: Manifest) -> str:
    if manifest.server:
        return f"served by {manifest.server}, which tests its kernels too"
    place = f"{manifest.settings.dtype} on {manifest.device}"
    return f"dequantised to {place}, which tests only its weights" if manifest.dequantised else place


def _warnings(first: Manifest, rival: Manifest, cases: Sequence[Case], figures: Figures) -> Iterator[str]:
    """What a reader must know to trust the figures."""
    results = [case.result for case in cases if not case.result.error]
    unscored = sum(result.kl is None for result in results)
    if unscored:
        yield (
            f"Its tokenizer differs from the first model's, so there is no KL and no top token for "
            f"{counted(unscored, 'prompt')}. The responses are compared as text."
        )
    reworded = sum(result.same_prompt is False for result in results)
    if sampler_sentence(first.settings) != sampler_sentence(rival.settings):
        yield f"It is decoded in another way. {sampler_sentence(rival.settings) or 'It has no penalty.'}"
    if first.starts_thinking or rival.starts_thinking:
        yield "The responses begin with thinking, and answers are read after it. See --thinking."
    unfinished = sum(bool(result.thought_cut_off) for result in results)
    if unfinished:
        yield f"Its thought was closed early for {counted(unfinished, 'prompt')}. Raise --max-thought-tokens."
    if first.settings.thinking == "greedy":
        yield (
            f"Each model's response follows its own greedy thought. For {counted(reworded, 'prompt')} those differ, "
            "and so the KL is between tables after different thoughts."
        )
    elif reworded:
        yield (
            f"It reads {counted(reworded, 'prompt')} as other tokens, through its own chat template or tokenizer. "
            "To test the weights alone, give both models one --tokenizer."
        )
    elif not unscored and first.fingerprint["stop_tokens"] != rival.fingerprint["stop_tokens"]:
        own, others = (manifest.fingerprint["stop_tokens"] for manifest in (rival, first))
        yield f"Its responses end at the tokens {own}, and the first model's at {others}."
    if figures["kl"] and figures["kl"]["lower_bound"]:
        yield (
            "Its KL is a lower bound, since only the likeliest tokens of each table are known, "
            "or it lacks tokens that the first model might write."
        )
    if figures["unanswered"]:
        yield f"Neither model gives an answer for {counted(figures['unanswered'], 'prompt')}, which is no evidence."
    if matches_nothing(cases, first.settings.rule or ""):
        finding = (
            "No target is named in a response"
            if first.settings.rule == "contains-target"
            else "--answer matches no response"
        )
        yield f"{finding} of either model."
    doubtful = sum(case.is_changed and case.is_cut_off for case in cases)
    if doubtful or figures["cut_off"] > OFTEN_CUT_OFF * len(results):
        among = f", including {doubtful:,} whose answer changed" if doubtful else ""
        yield (
            f"For {out_of(figures['cut_off'], len(results))} a response is cut off at "
            f"{counted(first.settings.max_new_tokens, 'token')}{among}. "
            "Raise --max-new-tokens if the answer comes later."
        )
