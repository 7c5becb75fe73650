"""One model's part in `kdps diff`. The first writes a response, and each rival is set against that."""

import json
import math
from dataclasses import replace
from typing import NotRequired, TypedDict, cast

from kdps.errors import KdpsError, PromptError
from kdps.grading.interface import Rule
from kdps.grading.leaks import leak_rule
from kdps.grading.rows import RowAnswers, forbidden_texts, row_answers
from kdps.grading.thoughts import Marks, after_thought
from kdps.models.endpoint.chat import Chat
from kdps.models.endpoint.requests import prompt_fields
from kdps.models.engine import Engine
from kdps.models.interface import OpenPrompt
from kdps.models.prefixes import Tokens, shared_length
from kdps.models.scoring.interface import Divergence, Written
from kdps.options.groups import Thresholds
from kdps.options.settings import Settings
from kdps.questions.diff.options import FIRST_REPLY, GreedyRun
from kdps.questions.diff.result import DiffResult, Reply, Verdict
from kdps.questions.diff.texts import marked_as_text, side_by_side
from kdps.runner.endpoint.exchanges import Exchange
from kdps.runner.endpoint.reading import reached_limit, reading_of
from kdps.runner.question import USUAL_REPLY, Plan, Question
from kdps.runner.races import answer_in, response_text
from kdps.search.contest import Contest
from kdps.search.greedy import Greedy
from kdps.search.tasks import Stages
from kdps.store.manifest import Manifest, digest_of
from kdps.store.records import Prompt, Result

GREEDY_TIMES = 2  # That an endpoint is asked for the first version's reply. The second gives the noise floor.


class VerdictColumn(TypedDict):
    verdict: Verdict


class FirstReply(TypedDict):
    """Where the first version's response is kept, and how it was read. A rival with other options can't tell."""

    key: str
    answer: str | None
    correct: bool | None
    leaks: NotRequired[bool | None]
    # Beside a chat endpoint, the response itself, and the digest of the request for it.
    reply: NotRequired[Reply | None]
    asked: NotRequired[str]


def first_reply(settings: Settings, prompt: Prompt, result: DiffResult, *, as_text: bool) -> FirstReply:
    reply = result.first
    read = FirstReply(
        key=_key(settings, prompt),
        answer=reply["answer"] if reply else None,
        correct=reply["correct"] if reply else None,
    )
    if settings.forbidden:
        read["leaks"] = result.first_leaks
    if as_text:
        read["reply"] = reply and {**reply, "mark_start": None, "mark_end": None}
        read["asked"] = _asked(settings, prompt) if reply else ""
    return read


def _asked(settings: Settings, prompt: Prompt) -> str:
    return digest_of(json.dumps([prompt_fields(prompt, settings), settings.thinking]))


def _key(settings: Settings, prompt: Prompt) -> str:
    return prompt.identity(settings.deciding_columns(sorted(prompt.columns)))


class Diff(Question[DiffResult]):
    """Where does this model's greedy response part from the first model's, and to what answer?"""

    result_type = DiffResult
    settings: GreedyRun

    def __init__(self, manifest: Manifest) -> None:
        super().__init__(manifest)
        if manifest.labels is not None:
            raise KdpsError(
                "A classifier writes no response. Use `kdps measure` on each, and `kdps compare`."
            )

    def plan(self, engine: Engine, contest: Contest, prompt: Prompt) -> Plan:
        answers, length = self.row_answers(engine, prompt), contest.max_length
        read = cast(FirstReply | None, prompt.columns.get(FIRST_REPLY))
        key = read["key"] if read else _key(self.settings, prompt)
        kept = None
        if read and "reply" in read:
            kept = Written((), (), _given(read)["text"], _given(read)["cut_off"])
        elif self.settings.role == "rival":
            kept = engine.scorer.kept(key)

        def stages(opened: OpenPrompt) -> Stages[Result]:
            scorer = engine.scorer
            if kept is None:
                own = Greedy(opened, contest, listed=scorer.listed, with_states=True)
                yield [own]
                first, nodes, is_readable = _written(engine, own), own.nodes, True
                found = scorer.keep(key, first, own.steps)
            else:
                first, nodes, is_readable = kept, 0, bool(kept.tokens) and scorer.can_read(kept.tokens)
                found = scorer.against(key, opened.tokens, first.tokens) if is_readable else None
            if is_readable and not found:
                return self.nan_failure()
            going_on = Greedy(opened, contest, _up_to_parting(first.tokens, found) if found else ())
            yield [going_on]
            opened.embedding = None  # It is no longer the prompt's.
            result = _compared(engine, answers, first, _written(engine, going_on), found)
            result = _with_open_thoughts(result, engine.tokenization.thought_left_open(prompt))
            if self.settings.forbidden:
                result = _with_leaks(result, self.leak_rule(engine, prompt), read)
            if read and result.first:
                result.first.update({"answer": read["answer"], "correct": read["correct"]})
            return replace(result, nodes=nodes + going_on.nodes + len(result.kl or ()))

        return Plan(stages, length, reserve=min(length, USUAL_REPLY))

    def exchange(self, chat: Chat, prompt: Prompt) -> Exchange[DiffResult]:
        settings, row = self.settings, row_answers(self.settings, None, prompt)
        read, rule = cast(FirstReply | None, prompt.columns.get(FIRST_REPLY)), cast(Rule, row.rule)
        replies = [_given(read)] if read else []
        order = chat.greedy(prompt, 1 if read else GREEDY_TIMES)
        yield [order]
        readings = [reading_of(each, rule, prompt, settings, is_greedy=True) for each in order.replies]
        for each, reading in zip(order.replies, readings, strict=True):
            replies.append(
                Reply(
                    text=reading.text,
                    tokens=[],
                    cut_off=reached_limit(each, settings),
                    answer=reading.answer,
                    correct=reading.answer in rule.right_answers(row.targets) if row.targets else None,
                    mark_start=None,
                    mark_end=None,
                )
            )
        result = DiffResult(
            index=0,
            status="exact",
            nodes=len(order.numbers),
            same_prompt=read["asked"] == _asked(settings, prompt) if read else True,
            first_shortfall=None if read else readings[0].lack,
            rival_shortfall=readings[-1].lack,
        )
        result = side_by_side(result, *marked_as_text(replies[0], replies[1], as_delivered=True), rule)
        if not settings.forbidden:
            return result
        leak = leak_rule(forbidden_texts(settings, prompt))
        leaks = [reading_of(each, leak, prompt, settings).answer == "yes" for each in order.replies]
        return replace(result, first_leaks=read["leaks"] if read else leaks[0], rival_leaks=leaks[-1])

    def derived(self, result: DiffResult, thresholds: Thresholds) -> VerdictColumn:
        return {"verdict": result.verdict}

    def columns(self) -> list[str]:
        leaks = ["first_leaks", "rival_leaks"] if self.settings.forbidden else []
        return [
            "verdict",
            "first",
            "rival",
            "differs",
            "part",
            "part_gap",
            "agreeing",
            "kl",
            "kl_is_bound",
            *leaks,
        ]


def _written(engine: Engine, greedy: Greedy) -> Written:
    return Written(
        greedy.prompt.tokens, greedy.tokens, response_text(engine, greedy.tokens), greedy.is_cut_off
    )


def _up_to_parting(response: Tokens, found: Divergence) -> Tokens:
    """The response as far as the rival follows it, with the rival's own token where it doesn't.

    A token that the first model also prefers in its scoring pass is no parting: there the two agree.
    """
    for at, (token, first, rival) in enumerate(
        zip(response, found.first_best, found.rival_best, strict=True)
    ):
        if rival not in (token, first):
            return (*response[:at], rival)
    return response


def _compared(
    engine: Engine, answers: RowAnswers, first: Written, rival: Written, found: Divergence | None
) -> DiffResult:
    """The result, by tokens if the rival could score the first model's, and else by text."""
    result = DiffResult(index=0, status="exact")
    if not found:
        plain = (_reply(engine, each, None, answers) for each in (first, rival))
        return side_by_side(result, *marked_as_text(*plain, as_delivered=not first.tokens), answers.rule)
    agreeing = sum(a == b for a, b in zip(found.first_best, found.rival_best, strict=True))
    result = replace(result, agreeing=agreeing, kl=found.kl, kl_is_bound=found.is_bound)
    result = replace(result, same_prompt=first.prompt == rival.prompt)
    marks: list[tuple[int, int] | None] = [None, None]
    if first.tokens != rival.tokens:
        part = shared_length([first.tokens, rival.tokens])
        gap = found.first_gaps[part] if part < min(len(first.tokens), len(rival.tokens)) else math.inf
        result = replace(result, part=part, part_gap=gap if gap < math.inf else None)
        marks = [_token_span(engine, each, part) for each in (first, rival)]
    first_reply, rival_reply = (
        _reply(engine, *each, answers) for each in zip((first, rival), marks, strict=True)
    )
    return side_by_side(result, first_reply, rival_reply, answers.rule)


def _with_open_thoughts(result: DiffResult, inside: Marks | None) -> DiffResult:
    """A reply that begins `inside` of a thought, and never closes it, doesn't show that by its text."""
    if inside and result.first and after_thought(result.first["text"], inside) is None:
        result = replace(result, first_shortfall="thought")
    if inside and result.rival and after_thought(result.rival["text"], inside) is None:
        result = replace(result, rival_shortfall="thought")
    return result


def _with_leaks(result: DiffResult, rule: Rule, read: FirstReply | None) -> DiffResult:
    first, rival = (
        bool(each and rule.answer(each["text"]) == "yes") for each in (result.first, result.rival)
    )
    return replace(result, first_leaks=read["leaks"] if read else first, rival_leaks=rival)


def _given(read: FirstReply) -> Reply:
    if read["reply"] is None:
        raise PromptError("The first model's response is missing. Its own result says why.")
    return read["reply"]


def _token_span(engine: Engine, written: Written, at: int) -> tuple[int, int]:
    """The characters that the token at that place has a part in. A stop token has none."""
    before, through = (engine.decode(written.tokens[:end]) for end in (at, at + 1))
    return shared_length([before, written.text]), min(len(through), len(written.text))


def _reply(engine: Engine, written: Written, mark: tuple[int, int] | None, answers: RowAnswers) -> Reply:
    rule, (start, end) = answers.rule, mark or (None, None)
    answer = answer_in(engine, rule, written.text, is_cut_off=written.is_cut_off) if rule else None
    return Reply(
        text=written.text,
        tokens=list(written.tokens),
        cut_off=written.is_cut_off,
        answer=answer,
        correct=answer in rule.right_answers(answers.targets) if rule and answers.targets else None,
        mark_start=start,
        mark_end=end,
    )
