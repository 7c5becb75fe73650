"""The replies of a run that has no table of them: the draws that it kept, and an example of each answer."""

import hashlib
import json
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import cache
from itertools import product
from typing import Any

from kdps.errors import KdpsError
from kdps.grading.reading import Graded, Reading
from kdps.grading.rows import row_answers
from kdps.grading.stops import before_stop
from kdps.grading.thoughts import as_delivered, closed_by
from kdps.models.endpoint.checks import NO_THINKING, NO_WATERMARK
from kdps.models.endpoint.requests import LIMITS, OPEN_SERVERS, prompt_fields, sampler_fields, sampler_values
from kdps.options.groups import Runtime
from kdps.questions.answers.result import OddsResult
from kdps.sources.table import reply_row
from kdps.store.manifest import Manifest, digest_of
from kdps.store.reader import RunReader
from kdps.store.records import Prompt
from kdps.store.replies import Reply, ReplyRow
from kdps.store.reply_store import REPLIES, ReplyStore


def old_replies(result: OddsResult, run: RunReader[OddsResult]) -> list[ReplyRow]:
    """Their weights are scaled so that the right ones add up to `p_right`."""
    prompt = run.prompts[result.index]
    rows = _endpoint_draws(result, prompt, run)
    if not rows:
        rows = _local_draws(result, prompt, run.manifest)
        rows = _examples(result, prompt, run.manifest, rows) + rows
    right = sum(row["weight"] for row in rows if row["right"])
    for row in rows:
        if row["right"] and right and result.p_right is not None:
            row["weight"] *= result.p_right / right
    return rows


def _examples(
    result: OddsResult, prompt: Prompt, manifest: Manifest, draws: list[ReplyRow]
) -> list[ReplyRow]:
    """Each stands for the replies with its answer that the `draws` don't stand for."""
    right = _right_answers(result, prompt, manifest)
    rows = []
    for each in result.answers or ():
        weight = each["p"] or 0.0
        if draws:
            weight = min(
                weight,
                each["proven_low"],
                weight - sum(row["weight"] for row in draws if row["answer"] == each["answer"]),
            )
        if each["example"] is not None and (weight > 1e-9 or not draws):
            reply = Reply(each["example"], ending="settled" if manifest.has_tree else "stop")
            is_right = None if right is None else each["answer"] in right
            rows.append(reply_row("example", reply, each["answer"], is_right, weight))
    return rows


def _local_draws(result: OddsResult, prompt: Prompt, manifest: Manifest) -> list[ReplyRow]:
    """They were kept as tokens, so they can be read only where the model's tokenizer is at hand."""
    settings = manifest.settings
    if not (result.replies and result.mean_part) or settings.has_function_rule or manifest.labels:
        return []
    decode = _decoder(manifest.model)
    rule = row_answers(settings, None, prompt).rule
    if not (
        decode and rule and decode(result.best_tokens or []).strip().startswith((result.best or "").strip())
    ):
        return []
    right = _right_answers(result, prompt, manifest)
    rows = []
    for number, branches in enumerate(result.replies):
        for branch in branches:
            reply = _decoded(branch["tokens"], decode, manifest)
            delivered = as_delivered(rule, closed_by(reply.content), settings.prefill)
            answer = (
                Reading(delivered, settings.stops, settings.whole_replies, reads_empty=True).one(reply).answer
            )
            weight = result.mean_part["open"] * branch["weight"] / len(result.replies)
            rows.append(
                reply_row("drawn", reply, answer, None if right is None else answer in right, weight, number)
            )
    return rows


def _decoded(tokens: list[int], decode: Callable[[list[int]], str], manifest: Manifest) -> Reply:
    settings = manifest.settings
    if decode(tokens[-1:]) in manifest.stop_texts:
        return Reply(decode(tokens[:-1]), length=len(tokens))
    text = decode(tokens)
    if before_stop(text, settings.stops) != text:
        return Reply(before_stop(text, settings.stops), length=len(tokens))
    return Reply(
        text, ending="length" if len(tokens) >= settings.max_new_tokens else "settled", length=len(tokens)
    )


@cache
def _decoder(model: str) -> Callable[[list[int]], str] | None:
    from kdps.models.checkpoints.loading import load_tokenizer, quiet  # Slow to import.

    with suppress(KdpsError), quiet():
        decode: Callable[[list[int]], str] = load_tokenizer(model, Runtime()).decode
        return decode
    return None


def _right_answers(result: OddsResult, prompt: Prompt, manifest: Manifest) -> set[str] | None:
    if manifest.settings.target is None:
        return None
    if manifest.settings.has_function_rule:  # A run has only its name.
        return {result.best_key} if result.correct and result.best_key else None
    row = row_answers(manifest.settings, manifest.labels, prompt)
    found = row.rule.right_answers(row.targets) if row.rule else set()
    return found | set(row.targets) if manifest.settings.scores_choices else found


def _endpoint_draws(result: OddsResult, prompt: Prompt, run: RunReader[OddsResult]) -> list[ReplyRow]:
    settings = run.manifest.settings
    folder = next((each for each in (run.path, run.path.parent.parent) if (each / REPLIES).is_file()), None)
    if not (folder and run.manifest.endpoint and result.draws):
        return []
    with closing(ReplyStore(folder)) as store:
        stored = (store.replies(key, range(result.draws)) for key in _possible_keys(prompt, run.manifest))
        replies = next(filter(None, stored), {})
    graded = [Graded(reply, None, reply.text) for reply in replies.values()]
    right = None
    if not settings.has_function_rule and (rule := row_answers(settings, None, prompt).rule):
        has_calls_apart = rule.reads_calls and bool(prompt.tools)
        graded = list(
            map(Reading(rule, settings.stop, settings.whole_replies, has_calls_apart).one, replies.values())
        )
        right = _right_answers(result, prompt, run.manifest)
    return [
        reply_row(
            "drawn",
            each.reply,
            each.answer,
            None if right is None else each.answer in right,
            1 / len(graded),
            number,
            has_calls=bool(each.reply.calls),
        )
        for number, each in zip(replies, graded, strict=True)
    ]


def _possible_keys(prompt: Prompt, manifest: Manifest) -> Iterator[str]:
    """Replies are stored by a hash of their request, which also depends on what the endpoint's checks had found."""
    settings = manifest.settings
    prefix = digest_of({name: part for name, part in manifest.fingerprint.items() if name != "sampler"})[:16]
    without_thinking: list[dict[str, Any]] = [{}, *NO_THINKING] if settings.thinking == "off" else [{}]
    for owner, limit, fields, for_draws in product(
        ("", *OPEN_SERVERS), LIMITS, without_thinking, ({}, NO_WATERMARK)
    ):
        with suppress(KdpsError):
            sampling = sampler_fields(sampler_values(settings, owner), owner)
            body = (
                fields
                | prompt_fields(prompt, settings)
                | {limit: settings.max_new_tokens}
                | sampling
                | for_draws
            )
            for sent in body, {name: value for name, value in body.items() if name != "stop"}:
                seed = getattr(settings, "seed", 0)
                yield hashlib.sha256(json.dumps([prefix, sent, seed]).encode()).hexdigest()[:32]
