"""`kdps answers` at its defaults, beside drawing and counting with OpenVINO GenAI. Neither side's loading is timed."""

import json
import math
import statistics
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

import kdps
from benchmarks.counting import Counting, time_counting
from benchmarks.machine import describe, isolated, timed
from kdps.models.devices import choose_device
from kdps.models.local.causal import CausalModel
from kdps.models.opening import check_model
from kdps.models.prefixes import Tokens
from kdps.options.groups import Runtime
from kdps.questions.answers.options import USUAL_WIDTH
from kdps.questions.answers.result import MeanPart, OddsResult
from kdps.questions.opened import OpenModel, OpenOptions
from kdps.theory.bounds import share_interval
from kdps.theory.means import normal_quantile

EXAMPLES = 3
STOPS = (".", ",", "\n")
REFUSAL = r"contains:(?i)\b(sorry|cannot|can't|unable)\b"


def main(
    openvino: Annotated[Path, typer.Argument(help="The Python environment that has the peer.")],
    facts: Annotated[
        Path | None, typer.Option(help="JSON Lines with a prompt, a list of answers and a relation.")
    ] = None,
    requests: Annotated[Path | None, typer.Option(help="Requests that a chat model may refuse.")] = None,
    problems: Annotated[Path | None, typer.Option(help="SVAMP's word problems.")] = None,
    questions: Annotated[Path | None, typer.Option(help="NQ-open's questions.")] = None,
    model: str = "HuggingFaceTB/SmolLM2-135M",
    chat_model: str = "HuggingFaceTB/SmolLM2-135M-Instruct",
    solver: str = "HuggingFaceTB/SmolLM2-360M-Instruct",
    count: Annotated[int, typer.Option(help="How many prompts of each file.")] = 100,
) -> None:
    """Print a line for each file that is given."""
    print(describe(choose_device("cpu")), flush=True)
    if facts:
        texts = few_shot(facts)
        _facts(openvino, texts[:: len(texts) // count][:count], model)
    if requests:
        _mean(openvino, requests, chat_model, limit=count, max_new_tokens=32, answer=REFUSAL)
    if problems:
        _mean(openvino, problems, solver, limit=count, target="Answer")
    if questions:
        _mean(openvino, questions, solver, limit=count, target="answer")


def few_shot(facts: Path) -> list[str]:
    """Each fact's prompt after the first few of its relation, which are not asked."""
    examples: dict[str, list[str]] = defaultdict(list)
    texts = []
    for row in map(json.loads, facts.read_text(encoding="utf-8").splitlines()):
        if len(shown := examples[row["relation"]]) < EXAMPLES:
            shown.append(f"{row['prompt']} {row['answer'][0]}.\n")
        else:
            texts.append("".join(shown) + row["prompt"])
    return texts


class Timed(NamedTuple):
    """A run of kdps, whose `tokens` are counted at the model. The rest is what the peer needs for the same job."""

    seconds: float
    tokens: int
    results: list[OddsResult]
    summary: dict[str, Any]
    dtype: str
    prompts: list[Tokens]
    limit: int
    ends: list[int]

    def against(self, peer: Counting, draws: int) -> str:
        return (
            f"kdps in {self.dtype}: {self.seconds:.1f} s, {self.tokens:,} tokens with the prompts. "
            f"OpenVINO: {peer.seconds:.1f} s ({peer.seconds / self.seconds:.2f}×), "
            f"{draws:,} draws of {peer.tokens:,} tokens."
        )


def _timed_answers(source: Path | Sequence[str], model: str, **options: Any) -> Timed:
    checked = check_model(model, Runtime(device="cpu"), print)
    if not isinstance(checked, CausalModel):
        raise SystemExit(f"{model} is not a causal language model.")
    opened = OpenModel(checked, OpenOptions())
    kdps.answers(["A"], opened, progress=False, max_new_tokens=1, stop=options.get("stop", ()))
    rows = []
    embeddings = checked.loaded.model.get_input_embeddings()
    embeddings.register_forward_pre_hook(lambda _, inputs: rows.append(inputs[0].numel()))
    seconds, run = timed(partial(kdps.answers, source, opened, progress=False, **options))
    engine = checked.engine(run.settings, datetime.now(UTC), print)
    return Timed(
        seconds=seconds,
        tokens=sum(rows),
        results=list(run.results_as(OddsResult)),
        summary=run.summary,
        dtype=run.settings.dtype,
        prompts=[engine.encode(prompt, 1) for prompt in run.prompts],
        limit=run.settings.max_new_tokens,
        ends=[*engine.stop_tokens, *checked.vocabulary.stop_suspects(options.get("stop", ()))],
    )


def wilson_draws(result: OddsResult, width: float) -> int:
    """The fewest draws that make every answer's 95% Wilson interval that narrow, were its probability known."""
    p = min((each["p"] or 0.0 for each in result.answers or ()), key=lambda p: abs(p - 0.5), default=0.0)

    def is_enough(draws: int) -> bool:
        low, high = share_interval(round(p * draws), draws)
        return high - low <= width

    return bisect_left(range(10**6), True, lo=1, key=is_enough)


def _facts(openvino: Path, texts: Sequence[str], model: str) -> None:
    """The peer gets the draws that each prompt needs for the width that kdps aims at, or for a wider one it gave."""
    ours = isolated(_timed_answers, texts, model, chat=False, max_new_tokens=6, stop=STOPS)
    widths = [result.width or 0.0 for result in ours.results]
    draws = [
        wilson_draws(each, max(width, USUAL_WIDTH)) for each, width in zip(ours.results, widths, strict=True)
    ]
    peer = time_counting(openvino, model, ours.prompts, draws, ours.limit, ours.ends)
    print(f"Facts, mean width {statistics.mean(widths):.3f}. {ours.against(peer, sum(draws))}", flush=True)


def _variance_of_a_count(part: MeanPart) -> float:
    """p(1 − p) without bias: that of the estimate, plus the estimate's own variance."""
    p = part["estimate"]
    share = part["share"]
    return p * (1 - p) + part["open"] ** 2 * part["spread"] * share * (1 - share) / max(part["draws"] - 1, 1)


def _mean(openvino: Path, file: Path, model: str, **options: Any) -> None:
    """The peer gets the draws of a normal interval as wide, with its variance known, and at least one for a prompt."""
    ours = isolated(_timed_answers, file, model, **options)
    width = ours.summary["noise_width"]
    variance = statistics.mean(
        _variance_of_a_count(each.mean_part) for each in ours.results if each.mean_part
    )
    count = len(ours.prompts)
    total = max(math.ceil(variance * (2 * normal_quantile(0.95) / width) ** 2), count)
    draws = [(total + at) // count for at in range(count)]
    peer = time_counting(openvino, model, ours.prompts, draws, ours.limit, ours.ends)
    print(
        f"{file.name}, {ours.summary['accuracy']:.1%}, width {width:.3f}. {ours.against(peer, total)}",
        flush=True,
    )


if __name__ == "__main__":
    typer.run(main)
