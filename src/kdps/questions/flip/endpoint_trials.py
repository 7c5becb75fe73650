"""Tries a prompt's edits at a chat endpoint, which shows no gaps."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from kdps.grading.interface import NO_MATCH
from kdps.grading.rows import RowAnswers
from kdps.models.endpoint.chat import Chat
from kdps.models.endpoint.replies import Reply
from kdps.questions.flip.combining import Combination
from kdps.questions.flip.edits.catalogue import Catalogue
from kdps.questions.flip.judges import Outcome, check_has_answer, variants_rule
from kdps.questions.flip.options import FlipOptions
from kdps.questions.flip.result import FlipResult
from kdps.questions.flip.trials import Edited, Trials
from kdps.runner.endpoint.exchanges import Exchange
from kdps.runner.endpoint.reading import reading_of
from kdps.store.records import Prompt

TIMES = 2  # Even at temperature 0, an endpoint may vary. So the prompt is asked twice, and so is each flip.
UNSTEADY = "the endpoint gave two answers to the prompt as written, so no flip could be told from chance."


def most_tries(settings: FlipOptions) -> int:
    """The variants that are sure to stay within the budget."""
    return min(settings.max_tries, (settings.budget or TIMES * (settings.max_tries + 1)) // TIMES - 1)


class EndpointTrials(Trials):
    def __init__(
        self, chat: Chat, settings: FlipOptions, prompt: Prompt, row: RowAnswers, catalogue: Catalogue
    ) -> None:
        super().__init__(settings, prompt, row.choices, catalogue)
        self._chat, self._targets, self._own_key = chat, row.targets, ""
        self._seen: set[str] = set()

    def exchange(self) -> Exchange[FlipResult]:
        order, written = self._chat.greedy(self._prompt, TIMES), Edited(self._prompt, self._choices)
        self._seen.add(order.key)
        yield [order]
        self._own_key = self._outcome(written, order.replies[:1]).key
        own = self._outcome(written, order.replies)
        check_has_answer(self._settings, own.key, own.text)
        result = FlipResult(
            index=0,
            status="bounded",
            best=own.text,
            best_key=own.key,
            best_ending="length" if own.is_cut_off else "stop",
            correct=own.is_right if self._targets else None,
        )
        if not own.is_sure:
            return replace(result, nodes=own.nodes, tried=0, note=UNSTEADY)
        found = yield from self.search(result, own, most_tries(self._settings))
        return replace(found, words=None)

    def _attempt(self, variants: Mapping[Combination, Edited]) -> Exchange[Mapping[Combination, Outcome]]:
        orders = {}
        for edits, edited in variants.items():
            order = self._chat.greedy(edited.prompt)
            if order.key not in self._seen:
                self._seen.add(order.key)
                orders[edits] = order
        yield list(orders.values())
        outcomes = {edits: self._outcome(variants[edits], order.replies) for edits, order in orders.items()}
        again = {
            edits: self._chat.greedy(variants[edits].prompt, TIMES)
            for edits in orders
            if outcomes[edits].is_other
        }
        yield list(again.values())
        return outcomes | {
            edits: self._outcome(variants[edits], order.replies) for edits, order in again.items()
        }

    def _outcome(self, variant: Edited, replies: Sequence[Reply]) -> Outcome:
        """That of the first reply. It is sure if the others have its answer."""
        rule = variants_rule(self._settings, *variant, self._targets)
        first, *others = (
            reading_of(each, rule, variant.prompt, self._settings, is_greedy=True) for each in replies
        )
        key = NO_MATCH if first.answer is None else first.answer
        return Outcome(
            text=first.text,
            key=key,
            is_other=key != self._own_key,
            is_sure=all(each.answer == first.answer for each in others),
            is_right=key in rule.right_answers(self._targets),
            leads=np.zeros(1),
            nodes=len(replies),
            is_cut_off=first.is_cut_off,
        )
