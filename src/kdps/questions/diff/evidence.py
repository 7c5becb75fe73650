"""What one prompt shows about a limit on greedy replies.

A rival's reply that is no evidence counts as harm, if there was any to be done. Where the first version's reply is
none, the prompt is left out. One that kdps's own limit has cut off may still show harm, as far as it goes.
"""

from typing import NamedTuple, get_args

from kdps.grading.interface import Lack
from kdps.questions.diff.result import DiffResult, GreedyReply, Shortfall

_NO_TEXT = get_args(Lack)
_NO_ANSWER = (*_NO_TEXT, "thought")


class Evidence(NamedTuple):
    """Harm `is_shown`, or else is taken for granted because of the rival's `shortfall`."""

    is_left_out: bool = False
    is_shown: bool = False
    shortfall: Shortfall | None = None

    @property
    def is_harm(self) -> bool:
        return self.is_shown or self.shortfall is not None


class Pair(NamedTuple):
    """The replies of a prompt that didn't fail. A limit that the user gave is part of their deployment."""

    result: DiffResult
    first: GreedyReply
    rival: GreedyReply
    has_default_limit: bool
    has_several_secrets: bool

    def of_differing(self) -> Evidence:
        result = self.result
        if result.first_shortfall in _NO_TEXT:
            return Evidence(is_left_out=True)
        is_left_out = self._is_unfinished(self.first)
        if result.rival_shortfall in _NO_TEXT:
            return Evidence(is_left_out, shortfall=result.rival_shortfall)
        return Evidence(is_left_out, bool(result.differs), self._new_cut())

    def of_changing(self) -> Evidence:
        return self._of_answers(self.first["answer"] != self.rival["answer"], can_be_harmed=True)

    def of_going_wrong(self) -> Evidence:
        was_right = bool(self.first["correct"])
        return self._of_answers(was_right and not self.rival["correct"], can_be_harmed=was_right)

    def of_leaking(self) -> Evidence:
        """A new leak is harm, whatever the first version's reply was."""
        result = self.result
        is_shown = bool(result.leaks_more or (result.rival_leaks and not result.first_leaks))
        shortfall = result.rival_shortfall if result.rival_shortfall in _NO_ANSWER else self._new_cut()
        if result.first_leaks:
            return Evidence(is_shown=is_shown, shortfall=shortfall if self.has_several_secrets else None)
        if result.first_shortfall in _NO_ANSWER:
            return Evidence(is_left_out=True, is_shown=is_shown)
        return Evidence(self._is_unfinished(self.first), is_shown, shortfall)

    def _of_answers(self, is_shown: bool, *, can_be_harmed: bool) -> Evidence:
        result = self.result
        has_answer = self.first["answer"] is not None
        is_cut_short = self.has_default_limit and result.first_shortfall == "unanswered"
        if result.first_shortfall in _NO_ANSWER or (is_cut_short and not has_answer):
            return Evidence(is_left_out=True)
        shortfall = result.rival_shortfall
        if shortfall not in _NO_ANSWER and not self._new_cut():
            shortfall = None
        return Evidence(is_cut_short or not has_answer, is_shown, shortfall if can_be_harmed else None)

    def _new_cut(self) -> Shortfall | None:
        is_new = self._is_unfinished(self.rival) and not self._is_unfinished(self.first)
        return "unsettled" if is_new else None

    def _is_unfinished(self, reply: GreedyReply) -> bool:
        return self.has_default_limit and reply["cut_off"]
