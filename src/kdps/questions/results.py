"""What all the jobs of a run share: its rules, and the way from responses to a result."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from kdps.grading.rules import key_function
from kdps.models.interface import OpenPrompt, Sampler, Tokens
from kdps.models.language import TextEngine
from kdps.models.opening import Engine
from kdps.search.leaders import Leaders, Target, logprob
from kdps.search.rules import Rules, StopStrings
from kdps.search.tasks import Stages
from kdps.store.records import Result
from kdps.theory.certificate import Certificate


@dataclass(frozen=True)
class Plan:
    """How one prompt is measured. The pool must be able to hold `reserve` tokens of response throughout."""

    stages: Callable[[OpenPrompt], Stages[Result]]
    length: int  # Of the longest response.
    reserve: int = 0


class Context:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.settings = settings = engine.settings
        self.sampler = Sampler(settings.temperature, settings.top_k, settings.top_p)
        self.key = key_function(settings.same_answer) if settings.same_answer else None
        strings = None
        if settings.stop and isinstance(engine, TextEngine):
            strings = StopStrings(engine.text.stop_suspects(), engine.text.completes_stop)
        self.rules = Rules(
            settings.max_new_tokens,
            min_length=settings.min_new_tokens,
            stop_tokens=engine.stop_tokens,
            stop_strings=strings,
            key=self._key_of if self.key else None,
        )

    def result(self, leaders: Leaders, certificate: Certificate, *, skip: int = 0, **columns: Any) -> Result:
        """The first `skip` tokens of the responses were given, and are left out. The index is set later."""
        result = Result(
            index=0,
            status=certificate.status,
            gap=certificate.gap,
            potential=None if certificate.gap is None else certificate.gap**2,
            gap_low=certificate.low,
            gap_high=certificate.high,
        )
        decode = self.engine.decode
        if leaders.best:
            best = leaders.best.tokens[skip:]
            result = replace(
                result,
                best=decode(best),
                best_tokens=list(best),
                best_logprob=leaders.best.logprob,
                best_ending=leaders.best.ending,
                best_key=leaders.best.key,
            )
            if leaders.runner_up:
                runner_up = leaders.runner_up.tokens[skip:]
                fork = next(at for at, token in enumerate(best) if token != runner_up[at])
                result = replace(
                    result,
                    runner_up=decode(runner_up),
                    runner_up_tokens=list(runner_up),
                    runner_up_logprob=leaders.runner_up.logprob,
                    runner_up_key=leaders.runner_up.key,
                    fork=fork,
                    fork_prefix=decode(best[:fork]),
                    fork_best=decode(best[fork : fork + 1]),
                    fork_runner_up=decode(runner_up[fork : fork + 1]),
                )
        return replace(result, **columns)

    def _key_of(self, tokens: Tokens) -> str:
        """A stop token is no part of an answer, and neither is a stop string or what follows it."""
        text = self.engine.decode(tokens[:-1] if tokens[-1] in self.engine.stop_tokens else tokens)
        for stop in self.settings.stop:
            text = text.partition(stop)[0]
        return self.key(text) if self.key else text


def margin_columns(target: Target | None, unexplored: float) -> dict[str, Any]:
    if target is None or not (target.right or target.wrong):
        return {}
    return {
        "correct": logprob(target.right) > logprob(target.wrong),
        "margin": target.right.logprob - target.wrong.logprob if target.right and target.wrong else None,
        "margin_proven": unexplored <= target.floor,
    }
