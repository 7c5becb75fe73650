"""Pairs two runs' prompts, and decides for each whether its answer changed."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Literal, TypeAlias

from kdps.grading.interface import NO_MATCH
from kdps.options.base import written
from kdps.questions.answers.result import OddsResult
from kdps.questions.trace.options import TraceOptions
from kdps.questions.trace.result import Position, TraceResult
from kdps.report.run import Run
from kdps.store.manifest import Manifest
from kdps.store.records import Prompt, RaceResult

Verdict: TypeAlias = Literal["changed", "unchanged", "undecided", "failed", "unpaired"]


@dataclass(frozen=True)
class Pair:
    """One prompt in two runs. `index` is the first run's, or None if only the other has it."""

    index: int | None
    prompt: Prompt
    verdict: Verdict
    before: RaceResult | None = None
    after: RaceResult | None = None
    part: int | None = None  # The token of two traces' first divergence.
    is_unanswered: bool = False  # The rule found no answer in either run, which is no evidence.

    @property
    def parting(self) -> Position | None:
        """The first run's position at that token."""
        if isinstance(self.before, TraceResult) and self.before.trace and self.part is not None:
            return self.before.trace[self.part]
        return None


def pairs_of(first: Run, other: Run) -> list[Pair]:
    """Pair in the first run's order, then list the other's own. The nth repeats form a pair."""
    others = dict(_keyed(other))
    pairs = []
    for index, (key, (prompt, before)) in enumerate(_keyed(first)):
        _, after = others.pop(key, (None, None))
        if before is None or after is None:
            pairs.append(Pair(index, prompt, "unpaired", before, after))
        elif before.error or after.error:
            pairs.append(Pair(index, prompt, "failed", before, after))
        elif _lacks_answer(before, first.manifest) and _lacks_answer(after, other.manifest):
            pairs.append(Pair(index, prompt, "undecided", before, after, is_unanswered=True))
        else:
            verdict, part = _judge(before, after, first.manifest, other.manifest)
            pairs.append(Pair(index, prompt, verdict, before, after, part))
    return pairs + [Pair(None, prompt, "unpaired", None, after) for prompt, after in others.values()]


def differences(first: Manifest, other: Manifest) -> Iterator[str]:
    """What differs besides the weights, and so may be what changed the answers."""
    old = first.settings.stored_values()
    new = other.settings.stored_values()
    if first.server != other.server:
        yield f"the model runs on {other.server or 'kdps'}, not on {first.server or 'kdps'}"
        old["dtype"] = new["dtype"]  # A server doesn't tell its own.
    for name, option in first.settings.stored().items():
        if old[name] != new[name] and option.use.resume not in ("larger", "any"):
            yield f"{option.flag} is {written(new[name])}, not {written(old[name])}"
    templates = first.fingerprint.get("chat_template"), other.fingerprint.get("chat_template")
    if None not in templates and templates[0] != templates[1]:
        yield "the chat template differs"
    if not _same_tokens(first, other):
        yield "the tokenizer differs, so answers are compared as text, and gaps span different amounts of it"


def answer_text(result: RaceResult | None) -> str | None:
    if result is None:
        return None
    if isinstance(result, OddsResult):
        return result.best_key
    return result.response if isinstance(result, TraceResult) else result.best


def _keyed(run: Run) -> Iterator[tuple[tuple[str, int], tuple[Prompt, RaceResult | None]]]:
    results = {result.index: result for result in run.outlines}
    seen = Counter[str]()
    for index, prompt in enumerate(run.prompts):
        identity = prompt.identity()
        seen[identity] += 1
        yield (identity, seen[identity]), (prompt, results.get(index))


def _same_tokens(first: Manifest, other: Manifest) -> bool:
    if not (first.has_tree and other.has_tree):
        return False
    return bool(first.fingerprint["vocabulary"] == other.fingerprint["vocabulary"])


def _judge(
    before: RaceResult, after: RaceResult, first: Manifest, other: Manifest
) -> tuple[Verdict, int | None]:
    if isinstance(before, TraceResult) and isinstance(after, TraceResult):
        return _judge_traces(before, after, first, other)
    share_a_rule = first.settings.rule and first.settings.rule == other.settings.rule
    if isinstance(before, OddsResult) or share_a_rule:
        same = before.best_key == after.best_key
    elif any(manifest.labels or manifest.settings.choices for manifest in (first, other)):
        same = before.best == after.best
    else:
        same = _first_divergence(before, after, first, other) is None
    if same:
        return "unchanged", None
    if _is_clear(before, first) and _is_clear(after, other):
        return "changed", None
    return "undecided", None


def _lacks_answer(result: RaceResult, manifest: Manifest) -> bool:
    """Whether the run's rule found no answer. Traces compare whole responses, so never."""
    is_read = manifest.settings.rule is not None and not isinstance(result, TraceResult)
    return is_read and result.best_key in (None, NO_MATCH)


def _is_clear(result: RaceResult, manifest: Manifest) -> bool:
    """Whether the best response is proven, or the leading answer at least likely, and no tie."""
    if isinstance(result, OddsResult) and result.leader == "likely":
        return result.gap is None or result.gap >= manifest.tolerance
    return result.gap_low is None or result.gap_low >= manifest.tolerance


def _first_divergence(before: RaceResult, after: RaceResult, first: Manifest, other: Manifest) -> int | None:
    """The first token, or else character, that differs. A cut-off answer agrees up to its end."""
    spelled: list[Sequence[int | str]] = []
    for result, manifest in (before, first), (after, other):
        if _same_tokens(first, other):
            tokens = result.response_tokens if isinstance(result, TraceResult) else result.best_tokens
            spelled.append(tokens or [])
        else:
            text = answer_text(result) or ""
            ending = next((end for end in manifest.stop_texts if end and text.endswith(end)), "")
            spelled.append(text.removesuffix(ending))
    old, new = spelled
    part = next((at for at, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), None)
    shorter = before if len(old) < len(new) else after
    if part is None and len(old) != len(new) and shorter.best_ending != "length":
        return min(len(old), len(new))
    return part


def _judge_traces(
    before: TraceResult, after: TraceResult, first: Manifest, other: Manifest
) -> tuple[Verdict, int | None]:
    """The verdict, and the first divergence. Along a given response, that of the top tokens."""
    traces = before.trace or [], after.trace or []
    if any(isinstance(each.settings, TraceOptions) and each.settings.response for each in (first, other)):
        if before.response_tokens != after.response_tokens or not _same_tokens(first, other):
            return "undecided", None
        positions = enumerate(zip(*traces, strict=True))
        part = next((at for at, (a, b) in positions if a["best"] != b["best"]), None)
    else:
        part = _first_divergence(before, after, first, other)
    if part is None:
        return "unchanged", None
    places = [part, part]
    if not _same_tokens(first, other):
        ends = (list(accumulate(len(position["text"]) for position in trace)) for trace in traces)
        places = [bisect_right(each, part) for each in ends]
    places = [min(place, len(trace) - 1) for place, trace in zip(places, traces, strict=True)]
    clear = all(
        trace[at]["proven"] and ((gap := trace[at]["gap"]) is None or gap >= manifest.tolerance)
        for trace, at, manifest in zip(traces, places, (first, other), strict=True)
    )
    return "changed" if clear else "undecided", places[0]
