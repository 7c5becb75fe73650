"""Thinking models: noticing one, and letting it think before a question is asked."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeAlias, TypeVar

from kdps.errors import PromptError
from kdps.grading.thoughts import FAMILIES, Marks, may_yet_open, opened_by
from kdps.models.engine import Engine
from kdps.models.interface import OpenPrompt
from kdps.models.prefixes import Tokens
from kdps.search.greedy import Greedy
from kdps.search.scheduler import run_searches
from kdps.search.stopping import StoppingCriteria
from kdps.search.tasks import Stages
from kdps.sources.tree.kept import Kept
from kdps.store.records import Prompt

R = TypeVar("R")
Asking: TypeAlias = tuple[Tokens, Callable[[OpenPrompt], Stages[R]]]
"""The tokens of a prompt, and the stages that start from them."""

SAMPLE = Prompt("What is 17 times 23?")
NOTICE = (
    "This model thinks before it answers, so what is measured is the start of its thinking, which --answer rules "
    "skip. Give --thinking off to have it answer at once, or --thinking greedy to measure what follows its thought."
)
OPENING_TOKENS = 32  # Any opener fits, even letter by letter.
CLOSING_TOKENS = 32  # Kept free in the context, for closing a thought that is cut off.


class Thought(NamedTuple):
    """The tokens from a prompt's end to where the answer begins. There are none if the model answered at once."""

    tokens: Tokens
    is_cut_off: bool = False  # Whether kdps had to close it.


def starts_thinking(engine: Engine) -> bool:
    """Whether responses begin inside a thought, or by opening one, to judge by a sample question."""
    if engine.labels or engine.settings.thinking:
        return False
    with suppress(PromptError):
        if engine.tokenization.thought_left_open(SAMPLE):
            return True
        if engine.tokenization.marks and engine.settings.chat and not engine.settings.prefill:
            stopping = _until(engine, OPENING_TOKENS, lambda text: not may_yet_open(text))
            prompts = [(None, engine.encode(SAMPLE, OPENING_TOKENS))]
            steps = run_searches(engine.model, prompts, lambda _, opened: Greedy(opened, stopping))
            (greedy,) = (task for _, finished in steps for _, task in finished)
            return opened_by(engine.decode(greedy.tokens)) is not None
    return False


def dry_run_notice(engine: Engine, prompt: Prompt) -> str | None:
    """What can be said about thinking without the model's weights."""
    if engine.labels or engine.settings.thinking == "off":
        return None
    if engine.settings.thinking == "greedy":
        return "In a run, the model's thought and then any --prefill follow each of these prompts."
    if engine.settings.whole_replies:
        return None
    if engine.tokenization.thought_left_open(prompt):
        return NOTICE
    if engine.tokenization.marks and engine.settings.chat:
        return "This model may think before it answers. If it does, give --thinking off or --thinking greedy."
    return None


def after_thinking(
    engine: Engine,
    prompt: Prompt,
    opened: OpenPrompt,
    length: int,
    ask: Callable[[Prompt], Asking[R]],
    kept: Kept | None = None,
) -> Stages[tuple[R, Thought]]:
    """Let the model think, with room left for a response of that length, and then run the stages that `ask` gives.

    `ask` gets the prompt with its thought, which may have been `kept`.
    """
    room = engine.context - len(opened.tokens) - CLOSING_TOKENS
    room -= min(length, room // 2) if engine.settings.whole_replies else length
    room -= len(engine.tokenization.vocabulary.encode(engine.settings.prefill))
    limit = max(1, min(engine.settings.max_thought_tokens, room))
    thinking = partial(_think, engine, prompt, opened, limit)
    thought = yield from kept.once(["thought", limit], thinking, _restored) if kept else thinking()
    tokens, stages = ask(replace(prompt, thought=thought.tokens))
    going_on = engine.model.open(tokens)
    try:
        return (yield from stages(going_on)), thought
    finally:
        engine.model.release(going_on)


def _restored(stored: list[Any]) -> Thought:
    tokens, is_cut_off = stored
    return Thought(tuple(tokens), is_cut_off)


def _think(engine: Engine, prompt: Prompt, opened: OpenPrompt, limit: int) -> Stages[Thought]:
    """The greedy thought, with the white space that the model puts after it."""
    marks = engine.tokenization.thought_left_open(prompt)

    def has_answer(text: str) -> bool:
        nonlocal marks  # Kept once the thought opens, since only the end of a long one is shown.
        marks = marks or opened_by(text)
        return bool(text.partition(marks.closer_in(text))[2].strip()) if marks else not may_yet_open(text)

    greedy = Greedy(opened, _until(engine, limit, has_answer))
    yield [greedy]
    written = engine.decode(greedy.tokens)
    is_past_thought = has_answer(written) or not greedy.is_cut_off
    if marks is None:
        return Thought(())
    return _closed(engine, greedy.tokens[:-1] if is_past_thought else greedy.tokens, written, marks)


def _closed(engine: Engine, tokens: Tokens, written: str, marks: Marks) -> Thought:
    """The tokens, and whatever they lack of the thought's end. `written` has one more, which may span that end."""
    thinking, closer, _ = written.partition(marks.closer_in(written))
    missing = (thinking + closer)[len(engine.decode(tokens)) :] if closer else marks.closing
    return Thought(
        tokens + engine.tokenization.vocabulary.encode_after(tokens, missing), is_cut_off=not closer
    )


def _until(engine: Engine, limit: int, is_enough: Callable[[str], bool]) -> StoppingCriteria:
    """The criteria for a response that ends once its text is enough. The run's stop strings are for answers."""
    closings = "".join(
        marks.closing for marks in FAMILIES
    )  # The end of gpt-oss's thought is that of a message.
    stop_tokens = [token for token in engine.stop_tokens if engine.decode([token]) not in closings]
    return StoppingCriteria(limit, stop_tokens=stop_tokens).with_answers(
        engine.decode, lambda tokens: "" if is_enough(engine.decode(tokens)) else None
    )
