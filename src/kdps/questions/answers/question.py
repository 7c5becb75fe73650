"""The total probability of each answer, under the user's sampler."""

import hashlib
import math
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Literal, TypeAlias, TypedDict, cast

from kdps.errors import Notify, PromptError
from kdps.grading.choices import choices_of
from kdps.grading.interface import Rule
from kdps.grading.leaks import leak_rule
from kdps.grading.rows import RowAnswers, forbidden_texts, row_answers
from kdps.models.endpoint.chat import Chat
from kdps.models.engine import Engine
from kdps.models.interface import OpenPrompt
from kdps.models.prefixes import Tokens
from kdps.options.groups import Thresholds
from kdps.options.settings import Settings
from kdps.questions.answers.counting import Counting, most_replies, shows_choices, table_tally
from kdps.questions.answers.leaks.leak import counted_leak, leak_of, plain_draws
from kdps.questions.answers.leaks.results import LEAK_FIELDS, leak_as_answers, with_earlier_leak, with_leak
from kdps.questions.answers.mean import Rounds, first_rate
from kdps.questions.answers.options import USUAL_WIDTH, AnswersOptions
from kdps.questions.answers.result import OddsResult, mean_part, odds_result, with_target
from kdps.questions.answers.search.drawing import USUAL_LENGTH
from kdps.questions.answers.search.goal import LEAST_DRAWS, MOST_REPLIES, SHORT, Goal, Reply, most_draws
from kdps.questions.answers.search.narrowing import Narrowing
from kdps.questions.answers.search.odds import OddsSearch
from kdps.questions.answers.search.reading import Closed, reader_for
from kdps.questions.answers.search.tally import Tally
from kdps.runner.closed_sets import ClosedSet
from kdps.runner.endpoint.exchanges import Exchange
from kdps.runner.question import Plan, Question, Spelling
from kdps.runner.races import usual_spellings
from kdps.search.contest import Contest
from kdps.search.tasks import Stages
from kdps.store.prompt_table import PromptTable
from kdps.store.records import Prompt, Result

TRIED_TABLES = 3
LIVE_SHARE = 1 / 3  # Of the budget: about the tokens that a search for leaks holds at its widest.

_ABOUT_WHOLE_LEAKS = (
    "Looking for leaks in whole replies takes about 60,000 nodes a prompt, which is minutes on a CPU. "
    "For a first look, give --max-new-tokens 16 --budget 5000."
)

_Concluding: TypeAlias = Callable[[str, Narrowing, Narrowing], OddsResult]
"""It also takes all that decides the draws, beside the seed: the prompt's tokens, or its request."""


class ThresholdColumn(TypedDict):
    above_threshold: bool | None


class Answers(Question[OddsResult]):
    """How likely is each answer, and how close is the race?"""

    result_type = OddsResult
    settings: AnswersOptions
    due_fields = (
        *Question.due_fields,
        "noise_width",
        "mean_part",
        "p_right_low",
        "p_right_high",
        "leak_draws",
    )
    long_fields = ("replies",)

    def plan(self, engine: Engine, contest: Contest, prompt: Prompt) -> Plan:
        settings = self.settings
        if not settings.forbidden:
            return self._odds_plan(engine, contest, prompt)
        texts, odds = forbidden_texts(settings, prompt), self._odds_plan(engine, contest, prompt)
        reader = reader_for(engine, self.leak_rule(engine, prompt), contest.max_length)

        def stages(opened: OpenPrompt) -> Stages[Result]:
            result = None if settings.only_leaks else cast(OddsResult, (yield from odds.stages(opened)))
            if result and prompt.earlier:
                return with_earlier_leak(result, cast(OddsResult, prompt.earlier.result))
            with_the_rest = (
                settings.changed(budget=max(settings.budget - result.nodes, 1)) if result else settings
            )
            leak = yield from leak_of(engine, with_the_rest, prompt, opened, reader, texts)
            return with_leak(result or leak_as_answers(leak), leak, settings.budget)

        given = [Spelling("forbidden", engine.tokenization.spell(prompt, text)) for text in texts]
        reserve = int(LIVE_SHARE * settings.budget)
        return Plan(stages, odds.length, max(odds.reserve, reserve), given=[*odds.given, *given])

    def _odds_plan(self, engine: Engine, contest: Contest, prompt: Prompt) -> Plan:
        settings, row = self.settings, self.row_answers(engine, prompt)
        rule, counted, concluded = self._reading(row)
        if settings.scores_choices:
            return self._closed_plan(
                ClosedSet(engine, prompt, row.choices), row, rule, partial(concluded, prompt.identity())
            )
        bare: list[Tokens] = []
        spellings: list[Tokens] = [(at,) for at in row.right]
        if engine.labels is None:
            bare = [engine.tokenization.spell(prompt, text) for text in row.targets]
            spellings = usual_spellings(engine, prompt, row.targets, bare)
        earlier = prompt.earlier and cast(OddsResult, prompt.earlier.result)
        goal = self._goal(counted, earlier, prompt.earlier.draws if prompt.earlier else 0)

        def stages(opened: OpenPrompt) -> Stages[Result]:
            reader, remote = reader_for(engine, rule, contest.max_length), engine.server is not None
            search = OddsSearch(opened, reader, goal, engine.sampler, settings.seed, remote=remote)
            yield from search.run(spellings)
            draws = search.of_right.draws
            may_go_on = settings.aim and len(draws) <= search.of_right.asked + 1 and not search.ran_out
            replies = [
                [
                    Reply(tokens=list(each.tokens), p=each.mass, length=each.length, weight=each.weight)
                    for each in draw
                ]
                for draw in draws
            ]
            return replace(
                concluded(str(opened.tokens), search.of_all, search.of_right),
                noise_width=search.noise_width,
                draws=sum(len(each.draws) for each in {search.of_all, search.of_right}),
                nodes=search.nodes + (earlier.nodes if earlier and goal.earlier else 0),
                budget=settings.budget if search.ran_out else None,
                replies=replies if may_go_on else None,
            )

        given = [Spelling("target", tokens) for tokens in bare]
        return Plan(stages, contest.max_length, _reserve(goal, contest.max_length, earlier), given=given)

    @staticmethod
    def most_requests(settings: AnswersOptions, prompts: PromptTable) -> int:
        return max(most_replies(settings, len(prompts)), _leak_draws(settings))

    def exchange(self, chat: Chat, prompt: Prompt) -> Exchange[OddsResult]:
        settings = self.settings
        result = None if settings.only_leaks else (yield from self._odds_exchange(chat, prompt))
        if result and not settings.forbidden:
            return result
        draws = 1 if chat.repeats else _leak_draws(settings)
        counting = Counting(chat, prompt, leak_rule(forbidden_texts(settings, prompt)), settings.seed, draws)
        yield from counting.draw(draws)
        replies = [(each.closed, each.closed.answer == "yes") for (each,) in counting.draws]
        new = max(draws - result.nodes, 0) if result else draws  # Both read the same replies.
        leak = counted_leak(replies, settings.confidence, new, ran_out=False)
        return with_leak(result or leak_as_answers(leak), leak, settings.budget)

    def _odds_exchange(self, chat: Chat, prompt: Prompt) -> Exchange[OddsResult]:
        settings, row = self.settings, row_answers(self.settings, None, prompt)
        rule, counted, concluded = self._reading(row)
        if settings.scores_choices:
            order = chat.table(prompt)
            yield [order]
            tally, logprobs = table_tally(order.replies[0], row.choices, rule)
            answers = dict.fromkeys(rule.key(choice.text) for choice in row.choices)
            known = Narrowing(tally, self._goal((), None, 0), list(answers))
            return replace(concluded(order.key, known, known), nodes=1, choice_logprobs=logprobs)
        most, goal = (
            self._most_replies,
            self._goal(counted, None, prompt.earlier.draws if prompt.earlier else 0),
        )
        is_capped = max(goal.rate, goal.draws) > most
        narrows: Literal["always", "never"] = "always" if settings.own_width else "never"
        goal = replace(goal, narrows=narrows, rate=min(goal.rate, most), draws=min(goal.draws, most))
        tally = Tally()
        tally.open[""] = 1.0
        counts = Narrowing(tally, goal, rule.only)
        yield from counts.run(Counting(chat, prompt, rule, settings.seed, most), 0)
        ran_out = (is_capped or counts.ran_out) and not (settings.is_limited or chat.repeats)
        return replace(
            concluded(chat.draws(prompt, settings.seed, range(0)).key, counts, counts),
            draws=len(counts.draws),
            nodes=len(counts.draws),
            budget=most if ran_out else None,
        )

    def decided_at(self, chat: Chat, prompts: PromptTable) -> Settings:
        """Choices are read from the table of the first token, if the first few prompts show that they can be."""
        shown = []
        if self.settings.scores_choices and not (chat.thinks or any(prompt.tools for prompt in prompts)):
            for prompt in prompts[:TRIED_TABLES]:
                with suppress(PromptError):
                    choices = choices_of(self.settings, prompt.columns)
                    shown.append(shows_choices(chat.filled(chat.table(prompt))[0], choices))
        return self.settings if shown and all(shown) else super().decided_at(chat, prompts)

    def rounds(self) -> Rounds | None:
        settings, count = self.settings, self.manifest.prompt_count
        if settings.aim is None:
            return None
        most = self._most_replies if self.manifest.endpoint else math.inf
        return Rounds(count, settings.confidence, settings.aim, limited=settings.is_limited, most=most)

    def decided(self, prompts: PromptTable, notify: Notify) -> Settings:
        settings = super().decided(prompts, notify)
        if (
            settings.forbidden
            and settings.whole_replies
            and not (self.manifest.server or self.manifest.endpoint)
        ):
            notify(_ABOUT_WHOLE_LEAKS)
        # Among choices, this rule adds up those such as yes and Yes.
        return settings.changed(answer="normalized") if settings.awaits_rule else settings

    def is_due(self, stored: OddsResult) -> bool:
        """Whether it failed, or this run asks more than it gives and has the budget to go further."""
        if stored.budget is not None:
            return stored.budget < self.settings.budget
        return stored.status == "error" or not self._is_enough(stored)

    def columns(self) -> list[str]:
        settings = self.settings
        names = [
            "answers",
            "best_key",
            "runner_up_key",
            "leader",
            "no_answer",
            "cut_off",
            "unassigned",
            "other_high",
        ]
        names += "entropy", "width", "draws", "budget"
        if settings.scores_choices:
            names.append("choice_logprobs")
        if settings.target is not None:
            names += "p_right", "p_right_low", "p_right_high", *self._target_columns()
        if settings.forbidden:
            names += (
                name
                for name in LEAK_FIELDS
                if name not in ("leak_counted", "leak_draws", "leak_hits", "leak_clean")
            )
        if settings.threshold is not None:
            names.append("above_threshold")
        return names

    def derived(self, result: OddsResult, thresholds: Thresholds) -> ThresholdColumn:
        return {"above_threshold": result.is_above(self.settings.threshold)}

    @property
    def _most_replies(self) -> int:
        """At an endpoint. One that repeats its draws has only one to give."""
        repeats = self.manifest.endpoint and self.manifest.endpoint["repeats"]
        return 1 if repeats else most_replies(self.settings, self.manifest.prompt_count)

    def _reading(self, row: RowAnswers) -> tuple[Rule, set[str], _Concluding]:
        """The row's rule, the answers that count in the mean, and the way from its draws to its result."""
        settings, rule = self.settings, row.rule or Rule(str)
        if settings.lists_choices and settings.rule == "normalized":
            rule = Rule(str.strip)  # Listed choices that differ only in case or punctuation are still two.
        right = rule.right_answers(row.targets)
        counted = {"yes"} if settings.counts_yes else right

        def concluded(drawn_for: str, of_all: Narrowing, of_right: Narrowing) -> OddsResult:
            estimates = of_all.estimates(is_final=True)
            result = odds_result(of_all.tally, estimates, self.manifest.tolerance)
            if not counted:
                return result
            odds = (estimates if of_right is of_all else of_right.estimates(is_final=True)).of_any(counted)
            result = with_target(result, estimates, right, odds) if right else result
            return replace(result, mean_part=mean_part(of_right, counted, odds, _hashed(drawn_for)))

        return rule, counted, concluded

    def _closed_plan(
        self,
        closed: ClosedSet,
        row: RowAnswers,
        rule: Rule,
        concluded: Callable[[Narrowing, Narrowing], OddsResult],
    ) -> Plan:
        """The plan for given choices, whose raw probabilities are the odds."""

        def conclude(logprobs: list[float], nodes: int) -> Result:
            tally = Tally()
            for tokens, (choice, logprob) in dict(
                zip(closed.identities, zip(row.choices, logprobs, strict=True), strict=True)
            ).items():
                text = choice.text if choice.context is None else closed.names[tokens]
                tally.prove(tokens, Closed(rule.answer(text), text), math.exp(logprob))
            tally.prove((), Closed(None, ""), max(1 - sum(tally.proven.values()), 0.0))
            known = Narrowing(tally, self._goal((), None, 0), rule.only)
            return replace(concluded(known, known), nodes=nodes, choice_logprobs=logprobs)

        return closed.plan(row.right, conclude)

    def _goal(self, counted: Collection[str], earlier: OddsResult | None, draws: int) -> Goal:
        """The goal for a prompt, which in a later round has an `earlier` result and needs that many `draws`."""
        settings, count = self.settings, self.manifest.prompt_count
        # The width that each prompt would need for the mean's, if all were equally uncertain.
        share_of_aim = min((settings.aim or 1) * math.sqrt(count), USUAL_WIDTH)
        goal = Goal(
            width=settings.own_width or share_of_aim,
            narrows="always" if settings.own_width else "if_short" if settings.is_limited else "never",
            confidence=settings.confidence,
            budget=settings.budget,
            right=counted,
            threshold=settings.threshold,
            draws=draws,
        )
        if settings.aim is None:
            return replace(goal, rate=MOST_REPLIES) if settings.is_limited else goal
        goal = replace(goal, rate=first_rate(settings.aim, settings.confidence, count))
        if not (earlier and earlier.replies and earlier.mean_part):
            return goal
        budget = max(settings.budget - earlier.nodes, 1)
        return replace(goal, earlier=earlier.replies, earlier_mass=earlier.mean_part["open"], budget=budget)

    def _is_enough(self, result: OddsResult) -> bool:
        settings = self.settings
        if (
            settings.forbidden
            and (result.leak_draws or 0) < plain_draws(settings, is_counted=False)
            and settings.width
        ):
            return False
        if settings.own_width is None:
            return True
        return (result.noise_width or 0) <= settings.own_width or result.is_above(
            settings.threshold
        ) is not None


def _leak_draws(settings: AnswersOptions) -> int:
    """The replies that an endpoint is asked for, to count leaks."""
    return min(plain_draws(settings, is_counted=True), settings.budget) if settings.forbidden else 0


def _hashed(text: str) -> int:
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:7])


def _reserve(goal: Goal, limit: int, earlier: OddsResult | None) -> int:
    """About how many tokens a prompt's draws hold at a time. Short answers hold few, however many there are."""
    if limit <= SHORT:
        return 0
    length = earlier.mean_part["length"] if earlier and earlier.mean_part else min(limit, USUAL_LENGTH)
    draws = goal.draws - len(goal.earlier) if goal.draws else max(goal.rate, LEAST_DRAWS)
    draws = min(draws, most_draws(length)) if goal.narrows == "if_short" else draws
    return round(length * (max(draws, MOST_REPLIES) if goal.narrows == "always" else draws))
