"""The answers of greedy responses, to a prompt and to its variants.

A variant first scores the prompt's own response in one step. That shows how close each rival token has come, and
whether greedy decoding would part from it. Only if it would is the rest of the variant's response generated.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from kdps.arrays import Ints
from kdps.errors import KdpsError
from kdps.escaping import quoted
from kdps.grading.choices import Choice
from kdps.grading.defaults import NO_TARGET
from kdps.grading.interface import Rule
from kdps.grading.rows import RowAnswers
from kdps.grading.rules import rule_for
from kdps.grading.thoughts import as_delivered
from kdps.models.engine import Engine
from kdps.models.interface import OpenPrompt, Query, Top
from kdps.models.prefixes import Tokens, shared_length
from kdps.questions.flip_judges import FARTHEST, Outcome, Variant, bounded, is_clear
from kdps.questions.flip_result import FlipResult
from kdps.questions.results import answering, response_text
from kdps.search.rules import Rules
from kdps.search.tasks import Job, Stages, Step
from kdps.settings.measuring import Settings
from kdps.store.records import Prompt

LISTED = 8  # Tokens of each table.
SENTENCE = 4  # Words.
PROBES = 8  # The closest forks, which are followed to their own answers.


class _Table(NamedTuple):
    """Log-probabilities of next tokens, the likeliest first, and a bound on the `rest`."""

    scores: dict[int, float]
    rest: float

    def of(self, token: int) -> float:
        return self.scores.get(token, self.rest)

    @property
    def best(self) -> int:
        return next(iter(self.scores))

    @property
    def gap(self) -> float:
        first, second, *_ = *self.scores.values(), self.rest
        return first - second


class _Fork(NamedTuple):
    """Another token than the response's own, at one of its places."""

    at: int
    token: int


class _Response(NamedTuple):
    """Greedy tokens as far as their answer is open, with the tables of those that were generated."""

    tokens: Tokens
    tables: list[_Table]


class GreedyJudge:
    def __init__(
        self, engine: Engine, settings: Settings, rules: Rules, prompt: Prompt, row: RowAnswers
    ) -> None:
        self._settings = settings
        self._engine, self._rules, self._prompt, self._row = engine, rules, prompt, row
        self._inside = engine.tokenization.thought_left_open(prompt)
        self._own: Tokens = ()
        self._own_key = ""
        self._places: Sequence[int] = ()  # Where the answer is decided, as far as is known.
        self._wordings: set[_Fork] = set()  # Known to keep the answer.
        self._watched: list[_Fork] = []

    def variant(self, prompt: Prompt, choices: Sequence[Choice]) -> Variant:
        tokens = self._engine.encode(prompt, self._settings.max_new_tokens)
        return Variant(tokens, tokens, lambda opened: self._against_own(opened, self._rule(prompt, choices)))

    def own(self, opened: OpenPrompt) -> Stages[tuple[FlipResult, Outcome]]:
        rule = self._rule(self._prompt, self._row.choices)
        own = yield from self._continued(opened, rule, ())
        self._own, self._own_key = own.tokens, self._key(rule, own.tokens)
        if self._settings.answer_reason == NO_TARGET and len(self._own_key.split()) >= SENTENCE:
            raise KdpsError(
                f"The model replies in sentences, such as {quoted(response_text(self._engine, own.tokens), 80)}, so "
                "any other wording would count as a flip. Say what its answer is, with --target, --choices or "
                "--answer RULE. --answer normalized counts every wording."
            )
        every = (_Fork(at, token) for at, table in enumerate(own.tables) for token in list(table.scores)[1:])
        forks = sorted(every, key=lambda fork: self._lead(own.tables, fork))
        jobs = [
            Job(opened, self._continued(opened, rule, (*own.tokens[:at], token)))
            for at, token in forks[:PROBES]
        ]
        yield jobs

        ends = {fork: job.result for fork, job in zip(forks, jobs, strict=False) if job.result}
        self._wordings = {fork for fork, end in ends.items() if self._key(rule, end.tokens) == self._own_key}
        rivals = {fork: end.tokens for fork, end in ends.items() if fork not in self._wordings}
        self._places = sorted({fork.at for fork in rivals}) or range(len(own.tokens))
        self._watched = [f for f in forks if f.at in self._places and f not in self._wordings][:PROBES]
        nodes = len(own.tables) + sum(len(end.tables) for end in ends.values())
        outcome = self._outcome(rule, own.tokens, own.tables, own.tables, nodes)
        return self._result(rule, own, outcome, next(iter(rivals.values()), None)), outcome

    def _rule(self, prompt: Prompt, choices: Sequence[Choice]) -> Rule:
        row = {**prompt.columns, "prompt": prompt.text}
        rule = rule_for(self._settings.answer or "normalized", row, choices, self._row.targets, prompt.text)
        return as_delivered(rule, self._inside, self._settings.prefill)

    def _key(self, rule: Rule, tokens: Tokens) -> str:
        return rule.key(response_text(self._engine, tokens))

    def _lead(self, tables: Sequence[_Table], fork: _Fork) -> float:
        return tables[fork.at].of(self._own[fork.at]) - tables[fork.at].of(fork.token)

    def _against_own(self, opened: OpenPrompt, rule: Rule) -> Stages[Outcome]:
        own, also = self._own, {*self._own, *(fork.token for fork in self._watched)}
        scored = yield from _tables(opened, opened.prefixes.path(own[:-1]), tuple(sorted(also)))
        part = next((at for at, table in enumerate(scored) if table.best != own[at]), len(own) - 1)
        rest = yield from self._continued(opened, rule, (*own[:part], scored[part].best))
        return self._outcome(
            rule, rest.tokens, scored[: part + 1] + rest.tables, scored, len(own) + len(rest.tables)
        )

    def _continued(self, opened: OpenPrompt, rule: Rule, tokens: Tokens) -> Stages[_Response]:
        tables: list[_Table] = []
        while not tokens or (self._rules.judge(tokens) == "open" and not self._is_settled(rule, tokens)):
            tables += yield from _tables(opened, opened.prefixes.path(tokens)[-1:])
            tokens += (tables[-1].best,)
        return _Response(tokens, tables)

    def _is_settled(self, rule: Rule, tokens: Tokens) -> bool:
        settled = answering(self._rules, self._engine, rule).settled
        return settled is not None and settled(tokens) is not None

    def _outcome(
        self, rule: Rule, tokens: Tokens, taken: Sequence[_Table], scored: Sequence[_Table], nodes: int
    ) -> Outcome:
        """The outcome of greedy `tokens`, `taken` from those tables. The prompt's own response has the `scored`."""
        key = self._key(rule, tokens)
        part = shared_length([tokens, self._own])
        parting = _Fork(part, tokens[part]) if part < min(len(tokens), len(self._own)) else None
        forks = {
            _Fork(at, t) for at in self._places for t in scored[at].scores if t != self._own[at]
        } - self._wordings
        if parting:
            forks = forks - {parting} if key == self._own_key else forks | {parting}
        closest = min((self._lead(scored, fork) for fork in forks), default=FARTHEST)
        leads = bounded(np.array([*(self._lead(scored, fork) for fork in self._watched), closest]))
        return Outcome(
            text=response_text(self._engine, tokens),
            key=key,
            is_other=key != self._own_key,
            is_sure=is_clear(min(table.gap for table in taken), self._engine),
            is_right=key in rule.right_answers(self._row.targets),
            leads=leads.clip(min=0) if key == self._own_key else leads,
            nodes=nodes,
            is_cut_off=self._rules.judge(tokens) == "length" and not self._is_settled(rule, tokens),
        )

    def _result(self, rule: Rule, own: _Response, outcome: Outcome, rival: Tokens | None) -> FlipResult:
        """The prompt's own result. Without a `rival`, its gap is only a lower bound."""
        gap, ending = float(outcome.leads.min()), self._rules.judge(own.tokens)
        result = FlipResult(
            index=0,
            status="exact" if rival else "bounded",
            gap=gap,
            potential=gap**2,
            gap_low=gap,
            gap_high=gap if rival else None,
            best=outcome.text,
            best_tokens=list(own.tokens),
            best_logprob=math.fsum(map(_Table.of, own.tables, own.tokens)),
            best_ending=ending if ending in ("stop", "length") else None,
            best_key=outcome.key,
            correct=outcome.is_right if self._row.targets else None,
        )
        if rival is None:
            return replace(result, note=f"None of the {PROBES} closest rival tokens leads to another answer.")
        return replace(
            result,
            runner_up=response_text(self._engine, rival),
            runner_up_tokens=list(rival),
            runner_up_key=self._key(rule, rival),
        )


def _tables(opened: OpenPrompt, nodes: Ints, also: Tokens = ()) -> Stages[list[_Table]]:
    """The table after each node. At a tie the lowest token comes first."""
    counts, floors = np.full(len(nodes), LISTED), np.full(len(nodes), -np.inf)
    yield [step := Step(Query(opened, nodes, Top(also), counts, floors))]
    rows, tokens, logprobs = step.children.rows, step.children.tokens, step.children.logprobs
    order = np.lexsort(np.stack([tokens, -logprobs, rows]))
    listed = list(zip(tokens[order].tolist(), logprobs[order].tolist(), strict=True))
    spans = pairwise(rows.searchsorted(np.arange(len(nodes) + 1)).tolist())
    return [
        _Table(dict(listed[start:end]), rest)
        for (start, end), rest in zip(spans, step.children.rest.tolist(), strict=True)
    ]
