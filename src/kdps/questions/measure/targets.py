"""A row's right answers as the target of a search among all responses. Right and wrong are decided on text."""

from collections.abc import Sequence
from functools import cache, partial

from kdps.grading.rows import RowAnswers
from kdps.models.engine import Engine
from kdps.models.interface import OpenPrompt
from kdps.models.prefixes import Tokens
from kdps.runner.races import response_text, usual_spellings
from kdps.search.leaders import Response, Target, logprob
from kdps.search.scoring import Scoring
from kdps.search.stopping import StoppingCriteria
from kdps.search.tasks import Stages
from kdps.store.records import Prompt


def open_target(
    engine: Engine, stopping: StoppingCriteria, prompt: Prompt, row: RowAnswers, bare: Sequence[Tokens]
) -> tuple[Target, set[Tokens]]:
    """The target, and its usual spellings, which are scored before the search. `bare` ones have no ending."""
    if engine.labels is not None:
        spelled: set[Tokens] = {(at,) for at in row.right}
    else:
        spellings = usual_spellings(engine, prompt, row.targets, bare)
        spelled = set(filter(None, (_as_response(stopping, tokens) for tokens in spellings)))
    if row.rule is None:
        return Target(
            lambda response: response_text(engine, response.tokens).strip() in row.targets, closed=True
        ), spelled
    keys = row.rule.right_answers(row.targets)
    return Target(lambda response: response.key in keys, closed=False), spelled


def other_spellings(
    engine: Engine,
    stopping: StoppingCriteria,
    opened: OpenPrompt,
    texts: Sequence[str],
    target: Target,
    most_nodes: int,
) -> Stages[bool]:
    """Offer every likelier way to write one of the texts and stop. Returns whether the nodes sufficed to try all.

    A search among all responses ends above these, so this one follows only tokens that keep to the texts.
    """
    frontier: dict[Tokens, float] = {(): 0.0}
    keeping_to = cache(partial(_keeping_to, texts, engine))  # Many prefixes are only white space.
    while frontier := {prefix: score for prefix, score in frontier.items() if score > logprob(target.right)}:
        most_nodes = most_nodes - len(frontier)
        if most_nodes < 0:
            return False
        children = [
            (*prefix, token)
            for prefix in frontier
            for token in keeping_to(
                engine.decode(prefix).lstrip(), is_last=len(prefix) + 1 >= stopping.max_length
            )
        ]
        if not children:
            break
        scoring = Scoring(opened, children)
        yield [scoring]
        frontier = {}
        for tokens in sorted(children, key=scoring.logprobs.__getitem__, reverse=True):
            score = scoring.logprobs[tokens]
            if score <= logprob(target.right):
                break
            verdict = stopping.judge(tokens)
            if verdict == "open":
                frontier[tokens] = score
            elif verdict != "barred" and target.is_right(Response(tokens, score, verdict)):
                target.offer(Response(tokens, score, verdict))
    return True


def _keeping_to(texts: Sequence[str], engine: Engine, written: str, *, is_last: bool) -> set[int]:
    """The next tokens after which the response is one of the texts, or unless that `is_last`, can still become one."""
    stops = engine.settings.stop
    pieces = engine.tokenization.vocabulary.pieces

    def is_complete(whole: str) -> bool:
        return any(_only_ends(whole.removeprefix(text), stops) for text in texts if whole.startswith(text))

    def fits(whole: str) -> bool:
        return (not is_last and any(text.startswith(whole) for text in texts)) or is_complete(whole)

    initials = {text[len(written) :].lstrip()[:1] for text in texts} | {"", *"".join(stops)}
    candidates = (
        token
        for initial in initials
        for token in engine.tokenization.vocabulary.tokens_by_initial.get(initial, ())
    )
    fitting = {token for token in candidates if fits((written + pieces[token]).lstrip())}
    return fitting | engine.stop_tokens if is_complete(written) else fitting


def _only_ends(rest: str, stops: Sequence[str]) -> bool:
    """Whether the text after an answer is white space, and then perhaps a stop string or the start of one."""
    tails = (rest[at:] for at in range(len(rest) - len(rest.lstrip()) + 1))
    return not rest.strip() or any(
        tail.startswith(stop) or stop.startswith(tail) for tail in tails for stop in stops
    )


def _as_response(stopping: StoppingCriteria, tokens: Tokens) -> Tokens | None:
    """The tokens as far as the stopping criteria let a response go."""
    for length in range(1, len(tokens) + 1):
        verdict = stopping.judge(tokens[:length])
        if verdict != "open":
            return None if verdict == "barred" else tokens[:length]
    return None
