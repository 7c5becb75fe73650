"""One version's steps towards the change, for one prompt: proving, drawing, and scoring the other's replies."""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, TypeAlias, cast

from kdps.grading.interface import Rule
from kdps.grading.reading import Graded
from kdps.grading.rows import row_answers
from kdps.models.interface import OpenPrompt
from kdps.models.prefixes import Tokens
from kdps.search.tasks import Stages
from kdps.sources.interface import Plan, Sample, Source
from kdps.sources.table import Table
from kdps.sources.tally import Tally
from kdps.sources.tree.drawing import USUAL_LENGTH
from kdps.sources.tree.proof import LEAST_SHARE, OpenPart
from kdps.sources.tree.sample import TreeSample
from kdps.sources.tree.source import Tree, tree_of
from kdps.store.records import Prompt
from kdps.store.replies import ReplyKind, ReplyRow

Outcome: TypeAlias = Literal["right", "wrong", "unfinished"]
LIGHTEST_REPLY = 1 / 16  # Of the least mass that is expanded.
MOST_PROVEN = 256  # Replies. Lighter ones are left to the draws.


class Judged(NamedTuple):
    """A reply as far as its outcome was open. Its `row` still lacks its weight."""

    tokens: Tokens
    outcome: Outcome
    logprob: float
    row: ReplyRow


class Proven(NamedTuple):
    """The `replies` whose probability is known, the `open` rest, and a `residual` mass too fine to draw from."""

    replies: Sequence[Judged] = ()
    open: Sequence[OpenPart] = (OpenPart((), 1.0),)
    residual: float = 0.0
    nodes: int = 0

    @property
    def open_mass(self) -> float:
        return sum(part.mass * part.share for part in self.open)


class Drawn(NamedTuple):
    """New `draws`, and the log-probability of each reply that was to be scored."""

    draws: Sequence[Judged] = ()
    scores: Sequence[float] = ()
    drawing_nodes: int = 0  # Of these draws and all before them.
    scoring_nodes: int = 0


class Given(NamedTuple):
    """All the replies of a source that has no more. Each draw has its share of the open `mass`."""

    proven: Proven
    draws: Sequence[Judged]
    shares: Sequence[float]
    mass: float


@dataclass(frozen=True)
class Prove:
    """Take over the replies that the other version has proven. Prove more if over `enough` is still open.

    No prefix under the `least` mass is expanded.
    """

    others: Sequence[Judged]
    enough: float
    least: float
    budget: int

    def __call__(self, source: Source, prompt: Prompt) -> Plan[Proven]:
        judge = _Judge(source, prompt)

        def stages(opened: OpenPrompt) -> Stages[Proven]:
            sample = judge.tree_sample(opened, 0, self.budget)
            scored = yield from judge.scored(sample, self.others)
            masses = {prefix: math.exp(logprob) for prefix, logprob in scored.logprobs.items()}
            proven = {
                tokens: judge.judged("proven", graded, scored.logprobs[tokens])
                for tokens, graded in scored.graded.items()
                if masses[tokens]
            }
            if 1 - sum(masses[tokens] for tokens in proven) > self.enough:
                yield from sample.prove(self.least, LIGHTEST_REPLY * self.least, self.budget)
                for graded, mass in heapq.nlargest(
                    MOST_PROVEN, sample.tally.replies, key=lambda each: each[1]
                ):
                    masses.setdefault(graded.reply.tokens, mass)
                    proven.setdefault(graded.reply.tokens, judge.judged("proven", graded, math.log(mass)))
                masses = {prefix: part.mass for prefix, part in sample.proof.expanded.items()} | masses
            parts = list(_parts_outside(proven, masses))
            return Proven(
                replies=list(proven.values()),
                open=[part for part in parts if part.share >= LEAST_SHARE],
                residual=sum(part.mass * part.share for part in parts if part.share < LEAST_SHARE),
                nodes=scored.nodes + sample.nodes,
            )

        return Plan(stages, judge.max_length)


@dataclass(frozen=True)
class Draw:
    """Make the draws with these `numbers` from what `proven` leaves open, and score the other version's replies.

    The `budget` is for these draws and all before them. If it interrupts one, there are none, since the rest
    would be too short.
    """

    proven: Proven = field(default_factory=Proven)
    numbers: range = range(0)
    seed: int = 0
    budget: int = 0
    to_score: Sequence[Judged] = ()

    def __call__(self, source: Source, prompt: Prompt) -> Plan[Drawn]:
        judge = _Judge(source, prompt)

        def stages(opened: OpenPrompt) -> Stages[Drawn]:
            drawn = Drawn()
            if self.numbers:
                drawn = yield from self._drawn(judge, opened)
            if not self.to_score:
                return drawn
            scored = yield from judge.scored(judge.tree_sample(opened, 0, 0), self.to_score)
            scores = [
                scored.logprobs[each.tokens] if each.tokens in scored.graded else -math.inf
                for each in self.to_score
            ]
            return drawn._replace(scores=scores, scoring_nodes=scored.nodes)

        return Plan(stages, judge.max_length, len(self.numbers) * min(judge.max_length, USUAL_LENGTH))

    def _drawn(self, judge: "_Judge", opened: OpenPrompt) -> Stages[Drawn]:
        sample: Sample
        if isinstance(judge.source, Tree):
            sample = judge.tree_sample(opened, self.seed, self.budget)
            sample.take_as_proven(
                {each.tokens: math.exp(each.logprob) for each in self.proven.replies}, self.proven.open
            )
        else:
            sample = yield from judge.source.sample(
                judge.prompt, opened, judge.rule, self.seed, self.numbers.stop
            )
        yield from sample.draw(self.numbers.stop)
        new = [] if sample.was_interrupted else sample.draws[self.numbers.start :]
        logprobs = [each.reply.logprob or 0.0 for each in new]
        if isinstance(sample, TreeSample) and not sample.is_remote:
            # Pairing needs them, and a stored reply lacks its own if this rule ends it earlier.
            lacking = [each.reply.tokens for each in new if each.reply.logprob is None]
            found, _ = yield from sample.score(lacking)
            logprobs = [
                found.get(each.reply.tokens, own) if each.reply.logprob is None else own
                for each, own in zip(new, logprobs, strict=True)
            ]
        draws = [judge.judged("drawn", *each) for each in zip(new, logprobs, strict=True)]
        return Drawn(draws, drawing_nodes=sample.nodes)


def all_given(source: Source, prompt: Prompt) -> Plan[Given]:
    judge = _Judge(source, prompt)

    def stages(opened: OpenPrompt) -> Stages[Given]:
        sample = yield from source.sample(prompt, opened, judge.rule, 0, 0)
        tally = sample.tally
        replies = [judge.judged("proven", graded, math.log(mass)) for graded, mass in tally.replies if mass]
        draws = [judge.judged("drawn", graded, 0.0) for graded in sample.draws]
        proven = Proven(replies, (), tally.residual, len(replies) + len(draws))
        return Given(proven, draws, sample.given_shares or (), tally.open_mass - tally.residual)

    return Plan(stages)


class _Scored(NamedTuple):
    graded: dict[Tokens, Graded]  # The replies that end here as they do in the other version.
    logprobs: dict[Tokens, float]  # Of those and all their prefixes.
    nodes: int


class _Judge:
    """Tells right replies to one prompt from wrong ones."""

    def __init__(self, source: Source, prompt: Prompt) -> None:
        row = row_answers(source.settings, None, prompt)
        self.source = source
        self.prompt = prompt
        self.rule = source.as_delivered(cast(Rule, row.rule), prompt)
        self.max_length = source.stopping_for(prompt).max_length if isinstance(source, Tree) else 1
        self._right = self.rule.right_answers(row.targets)
        self._table = Table(source, prompt, self._is_right)

    def judged(self, kind: ReplyKind, graded: Graded, logprob: float) -> Judged:
        return Judged(graded.reply.tokens, self._outcome(graded), logprob, self._table.row(kind, graded, 0.0))

    def tree_sample(self, opened: OpenPrompt, seed: int, budget: int) -> TreeSample:
        """It ends a reply as soon as that is sure to be wrong."""
        tree = tree_of(self.source)
        stems = Tally((self.rule.bare or self.rule).stem).stems_reaching(self._right)
        reader = replace(tree.reader(self.prompt, self.rule), wanted_stems=stems)
        return tree.sample_with(reader, self.prompt, opened, seed, budget)

    def scored(self, sample: TreeSample, others: Sequence[Judged]) -> Stages[_Scored]:
        """A reply that ends at another token here, or with another outcome, counts as impossible."""
        size = tree_of(self.source).engine.size
        outcomes = {each.tokens: each.outcome for each in others if max(each.tokens) < size}
        ended = [(tokens, sample.reader.whole(tokens)) for tokens in outcomes]
        replies = [reply for tokens, reply in ended if reply and reply.tokens == tokens]
        graded = yield from sample.reader.reading.all(replies)
        alike = {
            each.reply.tokens: each for each in graded if self._outcome(each) == outcomes[each.reply.tokens]
        }
        logprobs, nodes = yield from sample.score(list(alike))
        return _Scored(alike, logprobs, nodes)

    def _outcome(self, graded: Graded) -> Outcome:
        if graded.is_unfinished:
            return "unfinished"
        return "right" if self._is_right(graded) else "wrong"

    def _is_right(self, graded: Graded) -> bool:
        """An empty reply is never right, though it avoids whatever a rule looks for."""
        return graded.answer in self._right and bool((self.source.settings.prefill + graded.text).strip())


def _parts_outside(replies: Iterable[Tokens], masses: Mapping[Tokens, float]) -> Iterator[OpenPart]:
    """All the mass that doesn't lead to one of the replies."""
    following: dict[Tokens, set[int]] = defaultdict(set, {(): set()})
    for tokens in replies:
        for at, token in enumerate(tokens):
            following[tokens[:at]].add(token)
    for prefix, listed in sorted(following.items()):
        share = 1 - sum(masses[*prefix, token] for token in listed) / masses[prefix]
        yield OpenPart(prefix, masses[prefix], share=max(share, 0.0), listed=frozenset(listed))
