"""The function that tells what a change to a model did to its answers."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from kdps.api.measuring import model_spec
from kdps.api.opening import AnyModel, OpenModel, request_for
from kdps.errors import KdpsError
from kdps.models.sources import StrPath, TokenizerSource
from kdps.settings.exploring import Comparing
from kdps.settings.keywords import DiffOptions
from kdps.settings.measuring import ODDS_OPTIONS, Settings
from kdps.settings.model_name import split_options
from kdps.settings.request import Request, options_of
from kdps.settings.selection import Selection
from kdps.settings.view import Pictures

if TYPE_CHECKING:
    from kdps.api.results import DiffFindings
    from kdps.runner.spec import ModelSpec


def diff(
    prompts: StrPath | Iterable[object],
    model: AnyModel,
    against: AnyModel | Sequence[AnyModel] | Mapping[str, AnyModel],
    *,
    out: StrPath | None = None,
    tokenizer: TokenizerSource = None,
    progress: bool = True,
    **options: Unpack[DiffOptions],
) -> DiffFindings:
    """Find which greedy responses and answers a change to the model changed, and how far its tables moved.

    Args:
        prompts: As for `measure`.
        model: The model from before the change. Its own options may follow a name, as in "NAME,dtype=bfloat16".
        against: A changed model, a list of them, or a dict that names each.
        out: The folder for the runs, the tables and report.html, which is resumed if it exists.
        tokenizer: A tokenizer or its name, for every model that doesn't name its own.
        progress: Whether to show progress on standard error.
        **options: The options of `kdps diff`. With a limit such as `max_broken=0.01`, `passed` is True or False.

    Returns:
        What `kdps diff --json` prints, with the table `prompts` and the `figures` by name.
    """
    from kdps.analysis.groups import check_groups
    from kdps.explore.diff import DiffFolder
    from kdps.grading.listed import with_listed_choices
    from kdps.prompts.harness import implied_options
    from kdps.prompts.sources import read_prompts
    from kdps.report.diff.folder import write_diff
    from kdps.report.progress import ProgressBar

    request, rivals = Request("diff", options), _named(against)
    comparing, formats = request.get(Comparing), request.get(Pictures).format
    with ProgressBar(shown=progress) as bar, ExitStack() as stack:
        rows = read_prompts(prompts, request.get(Selection), bar.notify)
        check_groups(rows, comparing.by)
        shared = _shared({**implied_options(rows[0], bar.notify), **options}, comparing)
        first, others = (
            _spec(model, tokenizer, shared),
            {n: _spec(m, tokenizer, shared) for n, m in rivals.items()},
        )
        rows = with_listed_choices(rows, request.get(Selection), first.settings)
        place = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="kdps-")) if out is None else out)
        folder = DiffFolder(
            place, rows, bar, bar.announce, with_odds="temperature" in shared, resumable=out is not None
        )
        found = folder.measure(_name(model), first, others, comparing)
    table = found.prompt_table()
    figures = {} if out is None else write_diff(found, table, place, formats)
    return {**found.summary, "prompts": table, "figures": figures}


def _shared(given: Mapping[str, object], comparing: Comparing) -> dict[str, object]:
    """The keywords with which `kdps answers` would ask every model."""
    own, declared = options_of("diff"), options_of("answers")
    shared = {name: each.defaults["diff"] for name, each in own.items() if "diff" in each.defaults}
    if given.get("choices"):
        shared["answer"] = "first-mention"
    for name, value in given.items():
        if value is not None and (name := "answer" if name == own["answer"].formerly else name) in declared:
            shared[name] = value
    if "temperature" not in shared:
        for name in given.keys() & {*ODDS_OPTIONS, "budget"} - {"temperature"}:
            raise KdpsError(f"{own[name].flag} is about the answers' probabilities. Give --temperature too.")
    settings = Request("answers", shared).get(Settings)
    if settings.scores_choices:
        raise KdpsError(
            "kdps diff reads whole responses. With --choices, leave out --answer or give first-mention."
        )
    if comparing.max_broken is not None and settings.target is None:
        raise KdpsError("--max-broken counts right answers that became wrong. Give --target COLUMN too.")
    return shared


def _spec(model: AnyModel, tokenizer: TokenizerSource, shared: Mapping[str, object]) -> ModelSpec:
    """One model with its own options, and those of the shared ones that can apply to it."""
    own: dict[str, str] = {}
    if isinstance(model, str):
        model, own = split_options(model)
    elif isinstance(model, OpenModel):
        tokenizer = None
    if "server" in own:
        shared = {
            name: value
            for name, value in shared.items()
            if options_of("answers")[name].needs != "local_model"
        }
    tokenizer = own.pop("tokenizer", tokenizer)
    return model_spec(*request_for("answers", model, tokenizer, {**shared, **own}), tokenizer)


def _named(against: AnyModel | Sequence[AnyModel] | Mapping[str, AnyModel]) -> dict[str, AnyModel]:
    if isinstance(against, Mapping):
        named = {str(name): model for name, model in against.items()}
    else:
        models = [against] if isinstance(against, str) or not isinstance(against, Sequence) else against
        names = list(map(_name, models))
        repeats = (names[:at].count(name) for at, name in enumerate(names))
        unique = [
            f"{name} ({count + 1})" if count else name for name, count in zip(names, repeats, strict=True)
        ]
        named = dict(zip(unique, models, strict=True))
    if not named:
        raise KdpsError("There is no model to compare with. Give one or more as --against.")
    return named


def _name(model: object) -> str:
    if isinstance(model, str | os.PathLike):
        return str(os.fspath(model))
    return str(
        getattr(model, "name" if isinstance(model, OpenModel) else "name_or_path", "") or type(model).__name__
    )
