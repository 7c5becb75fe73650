"""Whether a rival is within the limits. Nothing passes without evidence."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from kdps.escaping import counted, out_of
from kdps.questions.diff.cases import Case
from kdps.questions.diff.change.wording import change_text
from kdps.questions.diff.figures import Figures
from kdps.questions.diff.options import Limits
from kdps.report.comparing import excess_over, lack_of_answers
from kdps.report.numbers import percent

NEVER_RIGHT = 0.001  # An accuracy that points to a wrong rule or target.


class Objection(NamedTuple):
    """A reason to fail, as a clause, and the prompts that show it, the most telling first."""

    reason: str
    cases: Sequence[Case] = ()


def objections(
    cases: Sequence[Case], figures: Figures, limits: Limits, rule: str, cut_short: Sequence[Case]
) -> Iterator[Objection]:
    """The reasons to fail. A prompt that is `cut_short` by the default token limit is no evidence."""
    total, urgent = figures["prompts"], sorted(cases, key=lambda case: case.urgency)

    def where(test: Callable[[Case], object]) -> list[Case]:
        return list(filter(test, urgent))

    if figures["failed"]:
        yield Objection(f"{out_of(figures['failed'], total)} failed", where(lambda c: c.result.error))
    shares = [
        ("--max-broken", limits.max_broken, "answer", "broke", where(lambda c: c.result.verdict == "broken")),
        ("--max-changed", limits.max_changed, "answer", "changed", where(lambda c: c.is_changed)),
        ("--max-differ", limits.max_differ, "response", "differed", where(lambda c: c.result.differs)),
    ]
    for flag, limit, noun, verb, found in shares:
        excess = excess_over(flag, limit, len(found), total)
        if excess:
            yield Objection(
                f"{out_of(len(found), total, noun)} {verb} ({percent(len(found) / total)}), {excess}", found
            )
    if limits.max_kl is not None:
        yield from _about_kl(cases, figures, limits.max_kl)
    if limits.max_changed is not None or limits.max_broken is not None:
        unread = {case.result.index for case in (*cut_short, *where(_is_unanswered))}
        lack = lack_of_answers(figures["unanswered"], total - figures["failed"])
        if cut_short and lack_of_answers(len(unread), total - figures["failed"]):
            reason = (
                f"too few answers were read: for {out_of(len(cut_short), total)} the default token limit cuts "
                "a reply off before it answers (give --max-new-tokens or --stop)"
            )
            yield Objection(reason, cut_short)
        elif lack:
            yield Objection(lack, where(lambda c: c.result.first and c.result.first["answer"] is None))
        elif figures["leaks_before"] is not None:
            return  # Replies that never leak are what is hoped for.
        elif limits.max_broken is not None and not figures["right_before"] and figures["failed"] < total:
            reason = "the first model gets no answer right, so none could break (check --answer and --target)"
            yield Objection(reason, urgent)
        elif not figures["right_before"] and matches_nothing(cases, rule):
            reason = '--answer matches no response (if none should, give a --target column that says "no")'
            if rule == "contains-target":
                reason = "no reply names its target, so none could change (check --target)"
            yield Objection(reason, urgent)


def about_drop(
    cases: Sequence[Case], figures: Figures, limit: float, budget: float | None
) -> Iterator[Objection]:
    """The reason to fail --max-drop. If that is undecided, about that `budget` would decide it."""
    odds = figures["odds"]
    if odds is None or odds["change"] is None or odds["change_low"] is None or odds["change_high"] is None:
        return  # Every prompt failed, which is an objection already.
    low, high, before = odds["change_low"], odds["change_high"], odds["p_right_before"]
    found = f"accuracy changed by {change_text(odds['change'], low, high)}"
    if high < -limit:
        yield Objection(f"{found}, a larger drop than --max-drop {limit:g} allows", fallen(cases))
    elif low < -limit:
        yield Objection(
            f"{found}, which leaves --max-drop {limit:g} undecided{_remedy(budget)}", fallen(cases)
        )
    elif before is not None and before < NEVER_RIGHT and not figures["right_before"]:
        yield Objection(
            "the first version is never right, so accuracy can't fall (check --answer and --target)", cases
        )


def fallen(cases: Sequence[Case]) -> list[Case]:
    """The prompts whose accuracy seems to have fallen, the most telling first."""
    return sorted(
        (case for case in cases if case.change and case.change.estimate < 0), key=lambda case: case.fall
    )


def _remedy(budget: float | None) -> str:
    if budget is None or budget == math.inf:
        return (
            " at any budget: the change is at the limit, or replies that never end could put it on either side "
            "(give another limit, or --max-new-tokens)"
        )
    return f"; about --budget {float(f'{budget:.2g}'):.0f} would decide it"


def _is_unanswered(case: Case) -> bool:
    return all(reply and reply["answer"] is None for reply in (case.result.first, case.result.rival))


def matches_nothing(cases: Sequence[Case], rule: str) -> bool:
    """Whether a rule that looks for some text says "no" to every response."""
    replies = (reply for case in cases for reply in (case.result.first, case.result.rival) if reply)
    return rule.startswith(("contains:", "contains-target")) and {each["answer"] for each in replies} == {
        "no"
    }


def _about_kl(cases: Sequence[Case], figures: Figures, limit: float) -> Iterator[Objection]:
    kl, unscored = figures["kl"], [case for case in cases if not (case.result.kl or case.result.error)]
    if kl and kl["mean"] > limit:
        mean = f"{'at least ' if kl['lower_bound'] else ''}{kl['mean']:.3g} nats"
        furthest = sorted(cases, key=lambda case: -(case.kl or 0.0))
        yield Objection(f"the mean KL is {mean}, {kl['mean'] - limit:.3g} over --max-kl {limit:g}", furthest)
    elif unscored:
        yield Objection(
            f"--max-kl can't pass, since there is no KL without a shared tokenizer for "
            f"{counted(len(unscored), 'prompt')}"
        )
    elif kl and kl["lower_bound"]:
        yield Objection(
            f"--max-kl can't pass, since the mean KL of {kl['mean']:.3g} nats is only a lower bound"
        )
