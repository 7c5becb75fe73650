"""A row's right answers as the target of a search among all responses."""

from collections.abc import Sequence

from kdps.grading.rules import rule_named
from kdps.grading.targets import right_choices
from kdps.models.engine import Engine
from kdps.models.interface import Tokens
from kdps.search.leaders import Target
from kdps.search.rules import Rules


def open_target(engine: Engine, rules: Rules, answers: Sequence[str]) -> tuple[Target, set[Tokens]]:
    """The target, and the responses that spell it, which are scored before the search."""
    if engine.labels is not None:
        spelled: set[Tokens] = {(at,) for at in right_choices(answers, engine.labels)}
    else:
        endings: list[Tokens] = [(token,) for token in engine.stop_tokens]
        endings += map(engine.tokenization.encode_more, engine.settings.stop)
        starts = map(engine.tokenization.encode_response, answers)
        spellings = [start + ending for start in starts for ending in endings or [()]]
        spelled = {response for tokens in spellings if (response := _as_response(rules, tokens))}
    if not engine.settings.same_answer or rules.key is None:
        return Target(lambda response: response.tokens in spelled, closed=True), spelled
    rule = rule_named(engine.settings.same_answer)
    keys = {answer if (key := rule(answer)) is None else key for answer in answers}
    spelled = {tokens for tokens in spelled if rules.key(tokens) in keys}
    return Target(lambda response: response.key in keys, closed=False), spelled


def _as_response(rules: Rules, tokens: Tokens) -> Tokens | None:
    """The tokens as far as the rules let a response go."""
    for length in range(1, len(tokens) + 1):
        if (verdict := rules.judge(tokens[:length])) != "open":
            return None if verdict == "barred" else tokens[:length]
    return None
