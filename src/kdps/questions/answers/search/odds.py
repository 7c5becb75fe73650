"""Proves for as long as a node buys more than a draw, and leaves the rest to drawing."""

import math
from collections.abc import Collection
from dataclasses import replace
from itertools import chain

from kdps.models.interface import OpenPrompt, Sampler
from kdps.models.prefixes import Tokens
from kdps.questions.answers.search.drawing import USUAL_LENGTH, Drawing
from kdps.questions.answers.search.goal import MOST_NODES, SHORT, Goal
from kdps.questions.answers.search.narrowing import FEWEST_DRAWS, Narrowing
from kdps.questions.answers.search.proof import FINER, Proof
from kdps.questions.answers.search.reading import Reader
from kdps.questions.answers.search.served import ServedDrawing
from kdps.search.scoring import Scoring
from kdps.search.tasks import Stages
from kdps.theory.means import NEGLIGIBLE

CHEAP = 64  # Nodes that a proof gets before it has to pay its way,
FIRST_LOOK = 4  # or where replies may be long and only a few will be drawn.
LEAST_GAIN = 1 / 25  # Of the width. Such a proof must close this much mass with each node,
HEAVY = 1 / 16  # unless its next prefix has this much, and enough to pay for the nodes so far,
DRAWN_ANYWAY = 1 / 4  # or so much that a few draws would mostly expand it too.
FRUITLESS = 0.99  # A proof that leaves more open is dropped, so that later rounds needn't make it again.
BEFORE_REFINING = 16  # Nodes. Most proofs are over by then, and never need the long tails of their nodes.
LIGHTEST = 1 / 5000  # Of the width. Lighter children are not listed.
DECIDING_WIDTH = 0.2  # One that decides most thresholds.
FEW_FOR_THE_SUM = 32  # Draws. If more are needed, the runner-up is probably still in the open mass.
SAME_MASS = 0.01  # Rounding moves a proof's open mass by less than this share.
FOCUS_UNDER = 0.8  # If less of the open mass can reach a right answer, that part gets draws of its own.


class OddsSearch:
    """The odds of one prompt's answers under a sampler. In the end, `of_right` has the draws for the right ones.

    A `remote` model shows only the top of its distribution. Nothing can be proven about a sampler that changes it,
    and a draw from a thin rest is dear.
    """

    def __init__(
        self,
        prompt: OpenPrompt,
        reader: Reader,
        goal: Goal,
        sampler: Sampler,
        seed: int,
        *,
        remote: bool = False,
    ) -> None:
        self._under = None if sampler == Sampler() else sampler
        self._is_blind = remote and self._under is not None
        self._prompt, self._reader, self._goal, self._seed = prompt, reader, goal, seed
        self._remote = remote
        self._undrawn = max(goal.width / 10, NEGLIGIBLE) if remote else min(goal.width / 2, NEGLIGIBLE)
        self._can_turn = bool(reader.rule.only and reader.rule.is_settled)  # To a "yes" that stays.
        narrows = goal.narrows == "always" or (goal.narrows == "if_short" and reader.rule.stem is not None)
        self._is_frugal = not narrows and reader.max_length > SHORT
        self.nodes = 0
        self.ran_out = False  # Of budget.
        self._start_afresh()

    def _start_afresh(self) -> None:
        lightest = LIGHTEST * self._goal.width * (FINER if self._is_frugal else 1)
        self._proof = Proof(self._prompt, self._reader, self._under, lightest)
        self.tally = self._proof.tally
        self.of_all = self.of_right = Narrowing(self.tally, self._goal, self._reader.rule.only)

    @property
    def noise_width(self) -> float:
        """That of the widest interval, without what unfinished replies add."""
        return max(each.width(each.estimates()) for each in {self.of_all, self.of_right})

    def run(self, spellings: Collection[Tokens] = ()) -> Stages[None]:
        """Search, and score the `spellings` of the right answers if the proof meets none of those."""
        goal = self._goal
        if self._is_frugal and not self._is_blind:
            yield from self._prove_frugally()
        elif not self._is_blind:
            yield from self._prove()
            if not any(answer in self.tally.examples for answer in goal.right):
                yield from self._score(spellings)
        reaching = self.tally.reaching(goal.right)
        if goal.right and reaching.open_mass < FOCUS_UNDER * self.tally.open_mass:
            self.of_right = Narrowing(reaching, goal, (), is_focused=True)
            yield from self._draw(self.of_right)
            for branch in chain(*self.of_right.draws):
                self.tally.meet(branch.tokens, branch.closed, branch.mass, draws=0)
            rest = Goal(
                width=goal.width, confidence=goal.confidence, budget=goal.budget, narrows=goal.narrows
            )
            if self.of_right.is_decided():
                rest = replace(rest, narrows="never", draws=FEWEST_DRAWS)
            self.of_all = Narrowing(self.tally, rest, ())
        yield from self._draw(self.of_all)

    def _draw(self, narrowing: Narrowing) -> Stages[None]:
        tally, left = narrowing.tally, self._goal.budget - self.nodes
        if tally.open_mass - tally.dust < self._undrawn:
            self.ran_out |= self._goal.narrows == "always" and not narrowing.is_enough()
            return
        # A prompt's own intervals count plain draws, so only the mean gains.
        splits = self._can_turn and self._goal.narrows != "always" and not self._remote
        starts = self._proof.open_parts(tally.open.keys())
        drawing = (ServedDrawing if self._remote else Drawing)(
            self._prompt,
            self._reader,
            starts,
            self._proof.nodes,
            self._seed,
            left,
            self._under,
            splits=splits,
        )
        if math.isclose(narrowing.goal.earlier_mass, tally.open_mass, rel_tol=SAME_MASS):
            drawing.draws += map(drawing.redrawn, narrowing.goal.earlier)
        yield from narrowing.run(drawing, self.nodes)
        self.nodes += drawing.nodes
        self.ran_out |= narrowing.ran_out

    def _step(self) -> Stages[bool]:
        """Take the proof further, unless it is complete or has had its share of the nodes."""
        proof, goal = self._proof, self._goal
        most = min(max(CHEAP, goal.budget // 2), goal.budget)
        left = (min(most, MOST_NODES) if goal.narrows == "if_short" else most) - self.nodes
        if left > 0 and self.nodes >= BEFORE_REFINING and not self._remote:
            yield from proof.refine(left)
        if left > 0 and len(proof.nodes) == self.nodes and proof.frontier:
            yield from proof.step(left)
        before, self.nodes = self.nodes, len(proof.nodes)
        return self.nodes > before

    def _prove_frugally(self) -> Stages[None]:
        """Prove while that closes mass quickly. On long replies it never does."""
        goal, tally = self._goal, self.tally
        if goal.earlier_mass == 1:  # An earlier round's proof closed nothing, or was dropped.
            return
        least_gain, last_look = LEAST_GAIN * goal.width, (0, 1.0)  # A look has its nodes and open mass.
        while tally.open_mass >= self._undrawn and (yield from self._step()):
            spent = self.nodes - last_look[0]
            heavy = min(max(HEAVY, least_gain * spent), DRAWN_ANYWAY)
            if spent >= max(last_look[0] / 2, FIRST_LOOK) and self._proof.heaviest < heavy:
                if last_look[1] - tally.open_mass < least_gain * spent:
                    break
                last_look = self.nodes, tally.open_mass
        if self._can_turn:
            yield from self._proof.settle(least_gain, max(goal.budget // 2 - self.nodes, 0))
            self.nodes = len(self._proof.nodes)
        tells_of_right = tally.has_stems or any(answer in tally.proven for answer in goal.right)
        if goal.right and tally.open_mass > FRUITLESS and not tells_of_right:
            self._start_afresh()

    def _prove(self) -> Stages[None]:
        goal = self._goal
        last_look = 0, 1.0  # Its nodes and width.
        while (yield from self._step()):
            estimates = self.of_all.estimates()
            width = self.of_all.width(estimates)
            is_clear = estimates.leader == "proven" and estimates.draws_to_add_up <= FEW_FOR_THE_SUM
            if self.of_all.is_decided() or (width <= goal.width and (is_clear or self.nodes >= CHEAP)):
                return
            if self.nodes >= max(1.5 * last_look[0], CHEAP / 2):
                gain = (last_look[1] - width) / (self.nodes - last_look[0])
                if last_look[0] and not self._pays(gain, width):
                    return
                last_look = self.nodes, width

    def _pays(self, gain: float, width: float) -> bool:
        """Whether to go on with a proof that has narrowed the intervals to `width`, lately by `gain` a node."""
        aim = max(self._goal.width, 0.0 if self._goal.threshold is None else DECIDING_WIDTH)
        if self._proof.heaviest >= aim / 4:  # The fewest draws that can suffice would expand it too.
            return True
        # Draws go with the open mass if they all agree, and with its square if they are evenly split.
        draws_saved = gain * 4 / aim * max(1, width / (4 * aim))
        return draws_saved * min(self._reader.max_length, USUAL_LENGTH) >= 1

    def _score(self, spellings: Collection[Tokens]) -> Stages[None]:
        whole = dict(filter(None, map(self._reader.whole, spellings)))
        whole = {tokens: closed for tokens, closed in whole.items() if closed.answer in self._goal.right}
        scoring = Scoring(self._prompt, whole, self._under or Sampler())
        if self.nodes + scoring.nodes <= self._goal.budget:
            yield [scoring]
            self.nodes += scoring.nodes
            for tokens, closed in whole.items():
                mass = math.exp(scoring.logprobs[tokens])
                if mass:
                    self.tally.meet(tokens, closed, mass, draws=0)
