"""The view of a race between two responses, on which most questions build."""

import math
from collections.abc import Iterator, Sequence

from kdps.escaping import counted, quoted, visible
from kdps.grading.interface import NO_MATCH
from kdps.grading.thoughts import opened_by
from kdps.options.groups import USUAL_EPSILON
from kdps.report.answers import answer_text
from kdps.report.numbers import is_tie, ratio
from kdps.report.page.content import Column, Mark, Part, Tile, column, reply
from kdps.report.view import OVER_HALF, Hint, Row, Span, View
from kdps.store.manifest import Manifest
from kdps.store.records import Prompt, Race


class RaceView(View[Race]):
    """It ranks prompts by their gap, and shows the best response beside the runner-up."""

    subject = "How close each prompt is to another response"
    heading = "The closest calls"
    leader = "best response"
    close_gap = math.sqrt(USUAL_EPSILON)

    def deciding_gap(self, result: Race) -> float | None:
        return result.gap

    def priority(self, result: Race) -> tuple[float, ...] | None:
        gap = self.deciding_gap(result)
        return None if gap is None else (gap,)

    def leader_is_cut_off(self, result: Race) -> bool:
        return result.best_ending == "length"

    def is_cut_off(self, result: Race) -> bool:
        """Whether the page marks the prompt as cut off."""
        return self.leader_is_cut_off(result)

    def rows(self, result: Race) -> Iterator[Row]:
        """The result's lines in `kdps show`, under its prompt."""
        yield Row("best", _with_fork(result.best, result.fork_prefix, result.fork_best, "cyan"))
        yield Row(
            "runner-up", _with_fork(result.runner_up, result.fork_prefix, result.fork_runner_up, "magenta")
        )
        if result.best_key is not None:
            yield Row("answers", f"{quoted(result.best_key)} or {quoted(result.runner_up_key)}")
        if result.correct is not None:
            parts = ["right" if result.correct else "wrong"]
            if result.margin is not None:
                parts.append(f"margin {result.margin:+.4f}")
            if not result.margin_proven:
                parts.append("unproven")
            yield Row("target", ", ".join(parts))
        if result.status == "bounded":
            yield Row(
                "unproven",
                f"the true gap is between {result.gap_low:.4f} and {result.gap_high:.4f}",
                "yellow",
            )

    def hints(self, result: Race) -> Iterator[Hint]:
        """The advice that this result calls for."""
        if result.best_key == NO_MATCH:
            yield Hint(
                "the best response has no answer under --answer. Check the rule against it.", OVER_HALF
            )
        if result.budget is None:
            return
        again = f"--budget {result.budget * 5} to redo only those"
        if result.status == "exact" and result.margin_proven is False:
            yield Hint(
                "the margin is only a lower bound, since the target may have a likelier wording. "
                f"Run again with {again}."
            )
        elif result.status == "bounded" and self.manifest.server == "vLLM" and result.nodes < result.budget:
            yield Hint(
                "the search needed tokens that the server's tables leave out. "
                f"Start vLLM with --max-logprobs 1000, and run again with {again}."
            )
        elif result.status == "bounded":
            yield Hint(
                f"the search ran out of budget. Run again with {again}, or lower {self.length_option}."
            )

    def _ending_hints(
        self, result: Race, text: str | None, tokens: list[int] | None, if_cut: str
    ) -> Iterator[Hint]:
        """The advice for a best response that is empty or cut off."""
        if result.best_ending == "stop" and (len(tokens or ()) == 1 or not (text or "").strip()):
            fewest = self.settings.min_new_tokens + 1
            yield Hint(f"the best response is empty. --min-new-tokens {fewest} or more rules that out.")
        if result.best_ending == "length" and self.manifest.labels is None:
            most = self.settings.max_new_tokens
            yield Hint(f"the best response is cut off at {counted(most, 'token')}, {if_cut}", share=OVER_HALF)

    def tiles(self) -> list[Tile]:
        """The answer to the run's question."""
        return [self.tile("close", "prompts are close to another response")]

    def marks(self) -> Iterator[Mark]:
        if self.settings.target is not None:
            meaning = f"The {self.winner} is not the target."
            yield Mark("wrong", meaning, "bad", lambda result: result.correct is False)
        meaning = f"The {self.leader} is under {ratio(self.close_gap)} times as likely as the runner-up."
        yield Mark("close", meaning, "doubt", self._is_close)
        if not (self.manifest.labels or self.settings.scores_choices):
            yield Mark("cut off", "The token limit ended the reply.", "", self.is_cut_off)

    def columns(self, results: Sequence[Race], prompts: Sequence[Prompt]) -> Iterator[Column]:
        """Those that follow the prompt and its marks."""
        yield from self.target_column(prompts)
        yield column("Best response", [result.best for result in results], [], main=True)
        yield column("Runner-up", [result.runner_up for result in results], [], main=True)
        yield self.gap_column(results)
        margins = [result.margin and round(result.margin, 4) for result in results]
        if any(margin is not None for margin in margins):
            yield column("Margin of the target", margins)

    def card(self, result: Race, prompt: Prompt) -> Iterator[Part]:
        """All that is known about a prompt that didn't fail."""
        yield from self.asked(result, prompt)
        start = len((result.fork_prefix or "").rstrip("\ufffd"))
        race = [
            ("Best response", result.best, result.fork_best, result.best_key),
            ("Runner-up", result.runner_up, result.fork_runner_up, result.runner_up_key),
        ]
        for label, text, token, answer in race:
            if text is not None:
                note = "" if answer is None else f"Answer: {answer_text(answer, self.settings.rule)}"
                yield reply(label, text, (start, start + len(token)) if token else None, note)
        if result.fork is not None:
            yield Part(
                "They part at",
                [f'token {result.fork + 1}: "{result.fork_best}" or "{result.fork_runner_up}"'],
            )
        yield from self.gap_part(result)

    def gap_column(self, results: Sequence[Race], *, main: bool = True) -> Column:
        gaps = [self.deciding_gap(result) for result in results]
        cells = [
            None if gap is None else gap_text(gap, self.manifest) + " ◇" * (result.status == "bounded")
            for gap, result in zip(gaps, results, strict=True)
        ]
        return column("Gap", cells, gaps, main=main)

    def gap_part(self, result: Race) -> Iterator[Part]:
        gap, low, high = result.gap, result.gap_low or 0.0, result.gap_high
        if gap is None:
            return
        lead = f"{gap:.4f} nats: the {self.leader} is {ratio(gap)} times as likely as the runner-up."
        known = f"at least {low:.4f}" if high is None else f"between {low:.4f} and {high:.4f}"
        doubt = f"That is an estimate. The true gap is {known}." if low or high else "That is an estimate."
        yield Part("Gap", [lead], note=[doubt] if result.status == "bounded" else ())

    def _is_close(self, result: Race) -> bool:
        gap = self.deciding_gap(result)
        return gap is not None and gap < self.close_gap

    def _method(self) -> str:
        return "exact search"

    def _starts_thinking(self, result: Race) -> bool:
        return self.manifest.starts_thinking or bool(opened_by(result.best or ""))


def gap_text(gap: float, manifest: Manifest) -> str:
    return "tie" if is_tie(gap, manifest.tolerance) else f"{gap:.3f} ({ratio(gap)}×)"


def _with_fork(response: str | None, shared: str | None, token: str | None, colour: str) -> list[Span]:
    """The response in quotes, with the token where it parts from the runner-up in colour."""
    text = quoted(response)
    start = 1 + len(visible((shared or "").rstrip("\ufffd")))
    end = start + len(visible(token or ""))
    return [(text[:start], ""), (text[start:end], f"bold {colour}"), (text[end:], "")]
