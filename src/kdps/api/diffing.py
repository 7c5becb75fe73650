"""The function that tells what a change to a model did to its answers."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from kdps.api.measuring import as_shown, model_spec
from kdps.api.opening import AnyModel, OpenModel, request_for
from kdps.errors import KdpsError
from kdps.models.sources import StrPath, TokenizerSource
from kdps.settings.exploring import Comparing
from kdps.settings.keywords import DiffOptions
from kdps.settings.measuring import ODDS_OPTIONS, Settings
from kdps.settings.model_name import split_options
from kdps.settings.request import Request, options_of
from kdps.settings.runtime import KEY_VARIABLE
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
    from kdps.grading.defaults import with_default_rule
    from kdps.prompts.harness import implied_options
    from kdps.prompts.sources import read_prompts
    from kdps.report.diff.folder import withdraw_verdict, write_diff
    from kdps.report.progress import ProgressBar

    if out is not None:
        withdraw_verdict(Path(out))
    request, rivals = Request("diff", options), _named(against)
    comparing, formats = request.get(Comparing), request.get(Pictures).format
    with ProgressBar(shown=progress) as bar, ExitStack() as stack:
        rows = read_prompts(prompts, request.get(Selection), bar.notify)
        check_groups(rows, comparing.by)
        shared = _shared({**implied_options(rows[0], bar.notify), **options}, comparing)
        # A key that names no server can only be meant for the one that there is.
        key_env = KEY_VARIABLE if len(_servers([model, *rivals.values()])) < 2 else None
        first = _spec(model, tokenizer, shared, key_env)
        others = {name: _spec(rival, tokenizer, shared, key_env) for name, rival in rivals.items()}
        if first.settings.choices and not (options.get("answer") or options.get("same_answer")):
            first = replace(first, settings=with_default_rule(first.settings, rows))
        rows, first = as_shown(rows, request.get(Selection), first)
        place = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="kdps-")) if out is None else out)
        folder = DiffFolder(
            place, rows, bar, bar.announce, with_odds="temperature" in shared, resumable=out is not None
        )
        found = folder.measure(
            _name(model), first, others, comparing, has_own_limit=options.get("max_new_tokens") is not None
        )
    table = found.prompt_table()
    figures = {} if out is None else write_diff(found, table, place, formats)
    return {**found.summary, "prompts": table, "figures": figures}


def _shared(given: Mapping[str, object], comparing: Comparing) -> dict[str, object]:
    """The keywords with which `kdps answers` would ask every model."""
    own, declared = options_of("diff"), options_of("answers")
    shared = {name: each.defaults["diff"] for name, each in own.items() if "diff" in each.defaults}
    if given.get("choices"):
        shared["answer"] = "final"
    for name, value in given.items():
        if value is not None and (name := "answer" if name == own["answer"].formerly else name) in declared:
            shared[name] = value
    if "temperature" not in shared:
        for name in given.keys() & {*ODDS_OPTIONS, "budget"} - {"temperature"}:
            raise KdpsError(f"{own[name].flag} is about the answers' probabilities. Give --temperature too.")
    settings = Request("answers", shared).get(Settings)
    if settings.scores_choices:
        raise KdpsError(
            "kdps diff reads whole responses. With --choices, leave out --answer, or give final or first-mention."
        )
    if comparing.max_broken is not None and settings.target is None:
        raise KdpsError("--max-broken counts right answers that became wrong. Give --target COLUMN too.")
    return shared


def _spec(
    model: AnyModel, tokenizer: TokenizerSource, shared: Mapping[str, object], key_env: str | None
) -> ModelSpec:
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
    if "key_env" in own and not ("server" in own and os.environ.get(own["key_env"])):
        raise KdpsError(
            "key_env goes with server, and names an environment variable that holds its key. Set that."
        )
    key_env = own.pop("key_env", key_env)
    spec = model_spec(*request_for("answers", model, tokenizer, {**shared, **own}), tokenizer)
    return replace(spec, runtime=replace(spec.runtime, key_env=key_env))


def _servers(models: Sequence[AnyModel]) -> set[str]:
    options = [split_options(model)[1] for model in models if isinstance(model, str)]
    opened = {model.server for model in models if isinstance(model, OpenModel) and model.server}
    return opened | {each["server"].rstrip("/") for each in options if "server" in each}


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
