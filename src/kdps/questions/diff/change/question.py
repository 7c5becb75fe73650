"""One version's step towards the change: proving, drawing, and scoring what the other version found."""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import cast

from kdps.errors import Notify
from kdps.grading.interface import Rule
from kdps.grading.rows import row_answers
from kdps.models.endpoint.chat import Chat
from kdps.models.engine import Engine
from kdps.models.interface import OpenPrompt, Sampler
from kdps.models.prefixes import Tokens
from kdps.options.settings import Settings
from kdps.questions.answers.counting import Counting
from kdps.questions.answers.search.drawing import USUAL_LENGTH, Drawing
from kdps.questions.answers.search.proof import DUST, Proof, Rest
from kdps.questions.answers.search.reading import Closed, Reader, reader_for
from kdps.questions.answers.search.served import ServedDrawing
from kdps.questions.answers.search.tally import Tally
from kdps.questions.diff.change.work import OpenPart, Outcome, Proving, Reply, StepResult, Work
from kdps.questions.diff.options import WORK
from kdps.runner.endpoint.exchanges import Exchange
from kdps.runner.question import Plan, Question
from kdps.search.contest import Contest
from kdps.search.scoring import Scoring
from kdps.search.tasks import Stages
from kdps.store.prompt_table import PromptTable
from kdps.store.records import Prompt, Result

# While a proof leaves this much open, as on long replies, it expands only what a few draws would expand anyway.
FRUITLESS, HEAVY = 0.9, 1 / 8
LIGHTEST_REPLY = 1 / 16  # Of the least mass that is expanded.
MOST_PROVEN = 256  # Replies. Lighter ones are left to the draws.


class ChangeStep(Question[StepResult]):
    """What does this version give for the work in the prompt's own column?"""

    result_type = StepResult

    def plan(self, engine: Engine, contest: Contest, prompt: Prompt) -> Plan:
        work, row = cast(Work, prompt.columns[WORK]), self.row_answers(engine, prompt)
        rule = cast(Rule, row.rule)
        right, tally = rule.right_answers(row.targets), Tally((rule.bare or rule).stem)
        stems = {stem for answer in right for stem in tally.stems_reaching(answer)}
        reader = _Judge(
            **vars(reader_for(engine, rule, contest.max_length)),
            right=right,
            stems=stems,
            prefill=self.settings.prefill,
        )

        def stages(opened: OpenPrompt) -> Stages[Result]:
            steps = _Steps(engine, opened, reader, work.get("budget", 0))
            if "proving" in work:
                return (yield from steps.prove(work["proving"]))
            scores, _ = yield from steps.score(work.get("score", ()))
            replies = yield from steps.draw(work)
            wrong = reader.likeliest_wrong(replies)
            return StepResult(
                index=0, status="exact", replies=replies, scores=scores, wrong_reply=wrong, nodes=steps.nodes
            )

        held = work.get("draws", 0) * min(contest.max_length, USUAL_LENGTH)
        return Plan(stages, contest.max_length, held)

    def exchange(self, chat: Chat, prompt: Prompt) -> Exchange[StepResult]:
        work, row = cast(Work, prompt.columns[WORK]), row_answers(self.settings, None, prompt)
        rule, draws = cast(Rule, row.rule), work.get("draws", 0)
        right, counting = (
            rule.right_answers(row.targets),
            Counting(chat, prompt, rule, work.get("seed", 0), draws),
        )
        yield from counting.draw(draws)
        closed = [branch.closed for (branch,) in counting.draws]
        counts = Counter(_outcome(each, right) for each in closed)
        wrong = Counter(each.text for each in closed if _outcome(each, right) == "wrong")
        return StepResult(
            index=0,
            status="exact",
            replies=[
                Reply(tokens=[], outcome=outcome, logprob=0.0, count=count)
                for outcome, count in counts.items()
            ],
            wrong_reply=max(wrong, key=wrong.__getitem__, default=None),
            nodes=draws,
        )

    def decided(self, prompts: PromptTable, notify: Notify) -> Settings:
        return self.settings  # The greedy run has decided everything.

    def columns(self) -> list[str]:
        return ["replies", "scores"]


@dataclass(frozen=True, kw_only=True)
class _Judge(Reader):
    """Closes a reply as soon as it is sure to be wrong: where its stem is none of those of the `right` answers."""

    right: Collection[str]
    stems: Collection[str]
    prefill: str

    def read(self, prefix: Tokens, before: str, token: int) -> Closed | str:
        reading = super().read(prefix, before, token)
        stem = None if isinstance(reading, Closed) else self.stem_of(reading, token)
        return reading if stem is None or stem in self.stems else Closed(None, "")

    def reply(self, tokens: Tokens, closed: Closed, logprob: float) -> Reply:
        return Reply(
            tokens=list(tokens),
            outcome=_outcome(closed, self.right, self.prefill),
            logprob=logprob,
            count=1,
        )

    def likeliest_wrong(self, replies: Iterable[Reply]) -> str | None:
        wrong = (each for each in replies if each["outcome"] == "wrong")
        best = max(wrong, key=lambda each: each["logprob"], default=None)
        return self.decode(tuple(t for t in best["tokens"] if t not in self.stop_tokens)) if best else None

    def agrees(self, reply: Reply) -> bool:
        """Whether it closes the reply at the same token, and with the same outcome."""
        whole = self.whole(tuple(reply["tokens"]))
        own = whole and self.reply(*whole, 0.0)
        return bool(own and (own["tokens"], own["outcome"]) == (reply["tokens"], reply["outcome"]))


class _Steps:
    """The kinds of work for one open prompt, which count their `nodes`."""

    def __init__(self, engine: Engine, prompt: OpenPrompt, judge: _Judge, budget: int) -> None:
        self._engine, self._prompt, self._judge, self._budget = engine, prompt, judge, budget
        self._sampler = None if engine.sampler == Sampler() else engine.sampler
        self.nodes = 0

    def score(self, replies: Sequence[Reply]) -> Stages[tuple[list[float], dict[Tokens, float]]]:
        """The replies' log-probabilities, and those of their prefixes. One that ends otherwise here is impossible."""
        known = (each for each in replies if max(each["tokens"]) < self._engine.size)
        alike = {tuple(each["tokens"]) for each in known if self._judge.agrees(each)}
        scoring = Scoring(self._prompt, alike, self._engine.sampler)
        yield [scoring]
        self.nodes += scoring.nodes
        every = (tuple(each["tokens"]) for each in replies)
        return [
            scoring.logprobs[tokens] if tokens in alike else -math.inf for tokens in every
        ], scoring.logprobs

    def prove(self, asked: Proving) -> Stages[StepResult]:
        scores, logprobs = yield from self.score(asked["proven"])
        masses = {prefix: math.exp(logprob) for prefix, logprob in logprobs.items()}
        proven: dict[Tokens, Reply] = {
            tuple(reply["tokens"]): {**reply, "logprob": score}
            for reply, score in zip(asked["proven"], scores, strict=True)
            if math.exp(score)
        }
        if 1 - sum(map(math.exp, scores)) > asked["enough"]:
            proof = yield from self._proof(asked["least"])
            for tokens, closed, mass in heapq.nlargest(MOST_PROVEN, proof.closed, key=lambda each: each[2]):
                proven.setdefault(tokens, self._judge.reply(tokens, closed, math.log(mass)))
            masses = (
                proof.masses | masses | {tokens: math.exp(each["logprob"]) for tokens, each in proven.items()}
            )
        parts = list(_parts_outside(proven, masses))
        return StepResult(
            index=0,
            status="exact",
            replies=list(proven.values()),
            wrong_reply=self._judge.likeliest_wrong(proven.values()),
            open=[part for part in parts if part["share"] >= DUST],
            dust=sum(part["mass"] * part["share"] for part in parts if part["share"] < DUST),
            nodes=self.nodes,
        )

    def draw(self, work: Work) -> Stages[list[Reply]]:
        """The distinct draws. There are none if the budget interrupts one, since the rest would be too short."""
        if not work.get("draws"):
            return []
        starts = [
            Rest(tuple(part["prefix"]), part["mass"], "", part["share"], frozenset(part["listed"]))
            for part in work["open"]
        ]
        kind = ServedDrawing if self._engine.server else Drawing
        drawing = kind(self._prompt, self._judge, starts, (), work["seed"], self._budget, self._sampler)
        yield from drawing.draw(work["draws"])
        self.nodes += drawing.nodes
        distinct: dict[Tokens, Reply] = {}
        for (branch,) in () if drawing.was_interrupted else drawing.draws:
            if branch.tokens in distinct:
                distinct[branch.tokens]["count"] += 1
            else:
                distinct[branch.tokens] = self._judge.reply(branch.tokens, branch.closed, branch.logprob)
        return list(distinct.values())

    def _proof(self, least: float) -> Stages[Proof]:
        proof = Proof(self._prompt, self._judge, self._sampler, LIGHTEST_REPLY * least)
        while len(proof.nodes) < self._budget:
            open_mass = proof.tally.open_mass
            worthwhile = max(HEAVY, least) if open_mass > FRUITLESS else least
            if proof.heaviest < worthwhile:
                break
            yield from proof.step(min(proof.count_over(worthwhile), self._budget - len(proof.nodes)))
        self.nodes += len(proof.nodes)
        return proof


def _outcome(closed: Closed, right: Collection[str], prefill: str = "") -> Outcome:
    """An empty reply is never right, though it avoids whatever a rule looks for."""
    if closed.is_unfinished:
        return "unfinished"
    return "right" if closed.answer in right and (prefill + closed.text).strip() else "wrong"


def _parts_outside(replies: Iterable[Tokens], masses: Mapping[Tokens, float]) -> Iterator[OpenPart]:
    """All the mass that doesn't lead to one of the replies."""
    following: dict[Tokens, set[int]] = defaultdict(set, {(): set()})
    for tokens in replies:
        for at, token in enumerate(tokens):
            following[tokens[:at]].add(token)
    for prefix, listed in sorted(following.items()):
        share = 1 - sum(masses[*prefix, token] for token in listed) / masses[prefix]
        yield OpenPart(prefix=list(prefix), mass=masses[prefix], share=max(share, 0.0), listed=sorted(listed))
