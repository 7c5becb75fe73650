"""From a run's settings to searches, and from finished searches to results."""

from dataclasses import replace

from kdps.models.engine import Engine
from kdps.models.interface import OpenPrompt, Sampler
from kdps.search.best_first import Search
from kdps.search.exact import ExactSearch
from kdps.search.rules import Rules, StopStrings
from kdps.search.sampled import SampledSearch
from kdps.store.records import Result


class Searches:
    def __init__(self, engine: Engine) -> None:
        self._settings = settings = engine.settings
        self._text = text = engine.text
        self._sampler = Sampler(settings.temperature, settings.top_k, settings.top_p)
        self._rules = Rules(
            settings.max_new_tokens,
            min_length=settings.min_new_tokens,
            stop_tokens=engine.stop_tokens,
            stop_strings=StopStrings(text.stop_suspects(), text.completes_stop) if settings.stop else None,
        )

    def start(self, prompt: OpenPrompt) -> Search:
        settings = self._settings
        if settings.method == "exact":
            return ExactSearch(prompt, self._rules, settings.budget)
        return SampledSearch(
            prompt,
            self._rules,
            self._sampler,
            k=settings.k,
            seed=settings.seed,
            prune=not settings.all_samples,
        )

    def result(self, index: int, search: Search) -> Result:
        if search.failed:
            error = "The model gave NaN logits for this prompt. Try --dtype float32."
            return Result(index=index, status="error", nodes=search.nodes, error=error)
        certificate, decode = search.certificate(), self._text.decode
        result = Result(
            index=index,
            status=certificate.status,
            gap=certificate.gap,
            potential=None if certificate.gap is None else certificate.gap**2,
            gap_low=certificate.low,
            gap_high=certificate.high,
            best_count=search.best_count if isinstance(search, SampledSearch) else None,
            nodes=search.nodes,
            budget=self._settings.budget if isinstance(search, ExactSearch) else None,
            note=self._note(search, proven=certificate.status == "exact"),
        )
        best, runner_up = search.leaders.best, search.leaders.runner_up
        if best:
            result = replace(
                result,
                best=decode(best.tokens),
                best_tokens=list(best.tokens),
                best_logprob=best.logprob,
                best_ending=best.ending,
            )
        if best and runner_up:
            fork = next(at for at, token in enumerate(best.tokens) if token != runner_up.tokens[at])
            result = replace(
                result,
                runner_up=decode(runner_up.tokens),
                runner_up_tokens=list(runner_up.tokens),
                runner_up_logprob=runner_up.logprob,
                fork=fork,
                fork_prefix=decode(best.tokens[:fork]),
                fork_best=decode(best.tokens[fork : fork + 1]),
                fork_runner_up=decode(runner_up.tokens[fork : fork + 1]),
            )
        return result

    def _note(self, search: Search, *, proven: bool) -> str | None:
        """Why there is no gap."""
        if search.leaders.runner_up:
            return None
        if proven:
            return "No rival response is possible."
        if isinstance(search, SampledSearch):
            if not search.leaders.best:
                return "Every draw stopped before --min-new-tokens."
            return "Every draw that counts was the same response."
        if search.nodes < self._settings.budget:
            return "No more responses of at least --min-new-tokens were found."
        return "The budget ran out before two responses were found."
