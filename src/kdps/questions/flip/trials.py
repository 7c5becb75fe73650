"""Tries combinations of one prompt's edits, and sums up what they gave."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import combinations

from kdps.errors import PromptError
from kdps.grading.choices import Choice
from kdps.grading.interface import NO_MATCH
from kdps.models.engine import Engine
from kdps.models.interface import OpenPrompt
from kdps.questions.flip.combining import Combination, Combining
from kdps.questions.flip.edits.catalogue import Catalogue
from kdps.questions.flip.edits.edit import Edit, applied, before_and_after, words_in
from kdps.questions.flip.edits.kinds import HARMLESS, KINDS
from kdps.questions.flip.judges import Judge, Outcome, Variant
from kdps.questions.flip.options import FlipOptions
from kdps.questions.flip.result import FlipResult, KindTally, MadeEdit, Mark, WordEffect
from kdps.runner.thinking import Asking, after_thinking
from kdps.search.tasks import Job, Stages
from kdps.store.records import Prompt


class Trials:
    """The search for one prompt's flip. `own` is the prompt as written."""

    def __init__(
        self,
        engine: Engine,
        settings: FlipOptions,
        judge: Judge,
        prompt: Prompt,
        choices: Sequence[Choice],
        catalogue: Catalogue,
    ) -> None:
        self._engine, self._judge, self._prompt, self._choices = engine, judge, prompt, choices
        self._settings = settings
        self._edits, self._regions = catalogue.edits, catalogue.regions
        self.own = judge.variant(prompt, choices)
        unthought = (
            self.own if prompt.thought is None else judge.variant(replace(prompt, thought=None), choices)
        )
        self._seen: set[Hashable] = {unthought.identity}

    def stages(self, opened: OpenPrompt) -> Stages[FlipResult]:
        settings = self._settings
        result, own = yield from self._judge.own(opened)
        search = Combining(
            len(self._edits),
            own.leads,
            self._attempt,
            max_edits=settings.max_edits,
            max_tries=settings.max_tries,
        )
        yield from search.run()

        outcomes = list(search.tried.values())
        singles = [
            (self._edits[edits[0]], outcome) for edits, outcome in search.tried.items() if len(edits) == 1
        ]
        rights = [each.is_right for each in [own, *outcomes] if each.flips or not each.is_other]
        result = replace(
            result,
            nodes=own.nodes + sum(outcome.nodes for outcome in outcomes),
            budget=settings.max_tries if search.ran_out else None,
            tried=len(outcomes),
            too_close=sum(outcome.is_other and not outcome.is_sure for outcome in outcomes),
            flip_share=sum(outcome.flips for _, outcome in singles) / len(singles) if singles else None,
            kinds=_tallies(singles),
            words=self._effects(own, singles),
            always_correct=None if result.correct is None else all(rights),
            ever_correct=None if result.correct is None else any(rights),
        )
        flips = {edits: search.tried[edits] for edits in search.flips}
        return self._with_flip(result, flips) if flips else result

    def _attempt(self, wanted: Sequence[Combination]) -> Stages[Mapping[Combination, Outcome]]:
        model, jobs = self._engine.model, {}
        with ExitStack() as stack:
            for edits in wanted:
                variant = self._new_variant([self._edits[at] for at in edits])
                if variant:
                    opened = model.open(variant.tokens)
                    stack.callback(model.release, opened)
                    jobs[edits] = Job(opened, variant.outcome(opened))
            yield list(jobs.values())
        return {edits: job.result for edits, job in jobs.items() if job.result}

    def _new_variant(self, edits: Sequence[Edit]) -> Variant | None:
        """The variant, unless the edits clash, the model can't take it, or it would see one that it has seen."""
        if any(first.clashes(second) for first, second in combinations(edits, 2)):
            return None
        text, _ = applied(self._prompt.text, edits)
        with suppress(PromptError):
            variant = self._variant(self._prompt.with_text(text), _relabelled(self._choices, edits))
            if variant.identity not in self._seen:
                self._seen.add(variant.identity)
                return variant
        return None

    def _variant(self, prompt: Prompt, choices: Sequence[Choice]) -> Variant:
        """The judge's variant. With `--thinking greedy`, the model thinks anew about each."""
        engine, variant = self._engine, self._judge.variant(prompt, choices)
        settings = self._settings
        if settings.thinking != "greedy":
            return variant

        def ask(with_thought: Prompt) -> Asking[Outcome]:
            going_on = self._judge.variant(with_thought, choices)
            return going_on.tokens, going_on.outcome

        def outcome(opened: OpenPrompt) -> Stages[Outcome]:
            found, _ = yield from after_thinking(engine, prompt, opened, settings.max_new_tokens, ask)
            return found

        return Variant(engine.encode(prompt, 1), variant.identity, outcome)

    def _with_flip(self, result: FlipResult, flips: Mapping[Combination, Outcome]) -> FlipResult:
        """The result with the most telling of these flips: harmless, to a real answer, and by the least change."""
        text = self._prompt.text

        def rank(combination: Combination) -> tuple[bool, bool, int, float]:
            edits, outcome = [self._edits[at] for at in combination], flips[combination]
            may_change_meaning = any(edit.kind not in HARMLESS for edit in edits)
            changes = sum(len(edit.changes) for edit in edits)
            return (
                may_change_meaning,
                outcome.key == NO_MATCH or outcome.is_cut_off,
                changes,
                outcome.leads.min(),
            )

        chosen = min(flips, key=rank)
        edits, outcome = (
            sorted((self._edits[at] for at in chosen), key=lambda edit: edit.changes),
            flips[chosen],
        )
        edited, marks = applied(text, edits)
        stretches = (before_and_after(text, edit) for edit in edits)
        return replace(
            result,
            flip_prompt=edited,
            flip_best=outcome.text,
            flip_key=outcome.key,
            flip_label=outcome.label,
            flip_cut_off=outcome.is_cut_off,
            flip_edits=[
                MadeEdit(kind=edit.kind, before=before, after=after)
                for edit, (before, after) in zip(edits, stretches, strict=True)
            ],
            flip_marks=[Mark(start=start, end=end) for start, end in marks],
            flip_correct=None if result.correct is None else outcome.is_right,
        )

    def _effects(self, own: Outcome, singles: Sequence[tuple[Edit, Outcome]]) -> list[WordEffect]:
        """Each word's effect. An edit is at a word if it changes only that, or the white space after it."""
        words, moves = words_in(self._regions), defaultdict(list)
        starts = [word.start for word in words]
        for edit, outcome in singles:
            if len(edit.changes) == 1 and edit.kind != "variant":
                start, end, _ = edit.changes[0]
                at = max(bisect_right(starts, max(start, end - 1) if edit.kind == "drop" else start) - 1, 0)
                moves[at].append(float(outcome.leads.min() - own.leads.min()))
        return [
            WordEffect(text=word.text, effect=min(moves[at], default=None)) for at, word in enumerate(words)
        ]


def _relabelled(choices: Sequence[Choice], edits: Sequence[Edit]) -> Sequence[Choice]:
    """The row's choices in their own order, each with the label that it stands under after the edits."""
    order = next((edit.order for edit in edits if edit.order), range(len(choices)))
    labels = next((edit.labels for edit in edits if edit.labels), [choice.label for choice in choices])
    return [choice._replace(label=labels[order.index(at)]) for at, choice in enumerate(choices)]


def _tallies(singles: Sequence[tuple[Edit, Outcome]]) -> list[KindTally]:
    flips = {kind: [outcome.flips for edit, outcome in singles if edit.kind == kind] for kind in KINDS}
    return [KindTally(kind=kind, tried=len(each), flipped=sum(each)) for kind, each in flips.items() if each]
