"""Each version of a comparison, with its own model, options and prompts."""

import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, tee
from typing import Any, Self, TypedDict, cast

from kdps.errors import KdpsError, Notify
from kdps.escaping import counted, shown_url
from kdps.grading.defaults import with_default_rule
from kdps.models.endpoint.client import Endpoint
from kdps.models.endpoint.identity import is_version_of
from kdps.models.servers.address import Address
from kdps.models.servers.connection import Connection, cards_at
from kdps.options.groups import KEY_VARIABLE
from kdps.options.parsing import parse_tools
from kdps.questions.answers.options import USUAL_WIDTH, AnswersOptions, Odds
from kdps.questions.asking import Prompts, as_shown, read_for
from kdps.questions.diff.options import DiffOptions, GreedyRun
from kdps.questions.diff.rivals import OF_THE_MODEL, Described, name_of
from kdps.questions.opened import AnyModel, OpenModel, spec_for
from kdps.report.comparing import check_groups
from kdps.runner.spec import ModelSpec
from kdps.store.prompt_table import PromptTable

_NAMED = (Endpoint, str | os.PathLike)  # How a server is asked for a model: for a chat, or for tokens.
_OF_THE_TEXT = {"prompts", "template", "column"}
_OF_THE_ROWS = {*_OF_THE_TEXT, "tools"}


class ChangedOption(TypedDict):
    option: str
    before: str | None
    after: str | None


@dataclass(frozen=True)
class Version:
    """`spec` has the settings of its greedy run. `changes` are those beside the model, against the first version."""

    name: str
    spec: ModelSpec
    options: DiffOptions
    rows: PromptTable
    changes: list[ChangedOption]

    @property
    def weights(self) -> tuple[object, ...]:
        """What is equal for versions that can share a loaded model."""
        return _weights(self.spec)

    def changed(self, **settings: object) -> Self:
        return replace(self, spec=self.spec.with_settings(self.spec.settings.changed(**settings)))


def _weights(spec: ModelSpec) -> tuple[object, ...]:
    runtime = (getattr(spec.settings, name) for name in OF_THE_MODEL)
    return os.fspath(spec.model) if isinstance(spec.model, os.PathLike) else spec.model, *runtime


def odds_options(version: Version, *, at_endpoint: bool, next_seed: bool = False) -> AnswersOptions:
    """The version's settings for `kdps answers`. For leaks or an endpoint, only --width narrows a prompt's odds."""
    options = version.options
    odds = {name: getattr(options, name) for name in Odds.model_fields if name != "budget"}
    odds |= {"budget": options.budget} if "budget" in options.model_fields_set else {}
    odds["seed"] += next_seed
    odds["width"] = odds["width"] or (None if at_endpoint or options.forbidden else USUAL_WIDTH)
    return version.spec.settings.converted(AnswersOptions, **odds)


def versions_of(
    prompts: Prompts,
    name: str,
    first: Described,
    rivals: Mapping[str, Described],
    options: DiffOptions,
    notify: Notify,
    reach: Callable[[ModelSpec, Notify], ModelSpec] = ModelSpec.reached,
) -> list[Version]:
    """The first version and its rivals. All their prompts are read, so that a fault shows before any model loads.

    `reach` finds out whether a server is a chat endpoint.
    """
    sources = iter(tee(prompts, 1 + len(rivals)) if isinstance(prompts, Iterator) else ())
    rows, options = read_for(next(sources, prompts), options, notify)
    options = options.beside({key for rival in rivals.values() for key in rival.options})
    options.check_targets()
    check_groups(rows, options.by)
    if options.choices and options.answer is None:
        options = with_default_rule(options, rows)
    key_env = _shared_key([first, *rivals.values()], options.server)
    models: dict[tuple[object, ...], Any] = {}

    def spec_of(described: Described, own: DiffOptions) -> ModelSpec:
        """Versions of one model at a chat endpoint share their way to it."""
        spec = _spec(described, own, key_env)
        if spec.settings.server is None:
            return spec
        if _weights(spec) not in models:
            models[_weights(spec)] = reach(spec, notify).model
        return replace(spec, model=models[_weights(spec)])

    shown, spec = as_shown(rows, spec_of(first, options))
    versions = [Version(name, spec, options, shown, [])]
    for rival_name, rival in rivals.items():
        changed = {key: value for key, value in rival.options.items() if key not in OF_THE_MODEL}
        changes = _changes(changed, {**dict(options), "prompts": prompts})
        source = changed.pop("prompts", next(sources, prompts))
        other_way: dict[str, Any] = (
            {"template": None, "column": None} if _OF_THE_TEXT & changed.keys() else {}
        )
        own = options.changed(**other_way | changed)
        loading = {key: value for key, value in rival.options.items() if key in OF_THE_MODEL}
        model = Described(rival.model, loading) if rival.model is not None else _with(first, loading)
        own_rows, own_spec = shown, spec_of(model, own)
        if _OF_THE_ROWS & rival.options.keys():
            if isinstance(source, str) and source == prompts == "-":
                raise KdpsError(
                    f"Standard input can't be read again for {rival_name}. Give the prompts as a file."
                )
            own_rows, own = read_for(source, own, notify)
            own_rows, own_spec = as_shown(_paired(own_rows, rows, rival_name), spec_of(model, own))
        else:
            own_spec = own_spec.with_settings(
                own_spec.settings.changed(lists_choices=spec.settings.lists_choices)
            )
        if own.system != options.system and all(row.has_system for row in own_rows):
            raise KdpsError(
                f"Every row has a system message of its own, so {rival_name} would change nothing. Take it out of "
                "the rows and give it as --system, or give the changed rows as prompts=FILE."
            )
        versions.append(Version(rival_name, own_spec, own, own_rows, changes))
    return versions


def with_tokenizers(first: Version, rivals: Sequence[Version]) -> list[Version]:
    """The rivals, each with the first version's tokenizer if it needs that."""
    others = [rival for rival in rivals if rival.weights != first.weights and not rival.spec.endpoint]
    if first.spec.endpoint and not others:
        return list(rivals)
    # Slow to import, so whatever can be refused without it has been.
    from kdps.models.lineup import rival_tokenizers

    lender = None if first.spec.endpoint else (first.spec.source, first.spec.settings)
    entries = [(each.spec.source, each.spec.settings) for each in others]
    found = zip(others, rival_tokenizers(lender, entries), strict=True)
    changed = {rival.name: rival.changed(tokenizer=tokenizer) for rival, tokenizer in found}
    return [changed.get(rival.name, rival) for rival in rivals]


def check_distinct(versions: Sequence[Version]) -> None:
    """Refuse two names at one server, where nothing shows that it tells them apart."""
    for one, other in combinations((each.spec for each in versions if each.spec.settings.server), 2):
        names = [each.endpoint.name if each.endpoint else str(each.model) for each in (one, other)]
        roots = {Address(each.settings.server or "", has_key=False).root for each in (one, other)}
        are_named = any(isinstance(one.model, kind) and isinstance(other.model, kind) for kind in _NAMED)
        if not (are_named and len(roots) == 1 and names[0] != names[1]):
            continue
        _check_no_fallback(one, names[1])
        _check_no_fallback(other, names[0])
        if _ignores_name(one) or _ignores_name(other):
            raise KdpsError(
                f"{shown_url(one.settings.server or '')} doesn't list both {names[0]} and {names[1]}, but answers to "
                "any name, so one model may reply for both. Serve each under its name, or give each its own server=URL."
            )


def _check_no_fallback(spec: ModelSpec, other: str) -> None:
    endpoint = spec.endpoint
    if (
        endpoint
        and is_version_of(endpoint.answers_as, other)
        and not is_version_of(endpoint.answers_as, endpoint.name)
    ):
        raise KdpsError(
            f"Requests for {endpoint.name} are answered by {other}, which would be compared with itself. "
            "Check that the server has loaded both, and doesn't fall back from one to the other."
        )


def _ignores_name(spec: ModelSpec) -> bool:
    """To a server that takes tokens, a name that it doesn't list stands for its only model."""
    if spec.endpoint:
        return spec.endpoint.ignores_name
    cards = cards_at(Connection(spec.settings.server or "", spec.settings.key_env))
    return not any(str(spec.model) in (card["id"], card.get("root")) for card in cards)


def _with(first: Described, options: dict[str, Any]) -> Described:
    """The first model, which keeps its key to its own server."""
    kept = {key: value for key, value in first.options.items() if key != "key_env" or "server" not in options}
    return Described(first.model, kept | options)


def _changes(after: Mapping[str, object], before: Mapping[str, object]) -> list[ChangedOption]:
    def text(key: str, value: object) -> str | None:
        if key == "tools" and value is not None:  # So that only changed words stand out, and no layout.
            return json.dumps(parse_tools(value, "tools"), ensure_ascii=False)
        is_plain = isinstance(value, str | int | float | os.PathLike)
        return None if value is None else str(value) if is_plain else name_of(value)

    return [
        ChangedOption(option=key, before=text(key, before[key]), after=text(key, after[key])) for key in after
    ]


def _paired(own: PromptTable, first: PromptTable, name: str) -> PromptTable:
    """A rival's rows. Each gets what it lacks, such as the target or the tools, from the first version's."""
    if len(own) != len(first):
        raise KdpsError(
            f"{name} has {counted(len(own), 'prompt')} and the first version {len(first):,}, but they are paired "
            "by row. Give the same rows in the same order."
        )
    pairs = zip(own, first, strict=True)
    return PromptTable.of(
        replace(row, columns={**other.columns, **row.columns}, request=other.request | row.request)
        for row, other in pairs
    )


def _shared_key(versions: list[Described], shared: str | None) -> str | None:
    """The variable with the key for a server that names none. It can only be meant for the one that there is."""
    for own in (each.options for each in versions if "key_env" in each.options):
        if not (own.get("server", shared) and os.environ.get(own["key_env"])):
            raise KdpsError(
                "key_env goes with server, and names an environment variable that holds its key. Set that."
            )
    servers = {each.options.get("server", shared) for each in versions}
    servers |= {each.model.options.server for each in versions if isinstance(each.model, OpenModel)}
    return KEY_VARIABLE if len({url.rstrip("/") for url in servers if url}) < 2 else None


def _spec(version: Described, options: DiffOptions, key_env: str | None) -> ModelSpec:
    """The model with its own options, and those of the shared ones that can apply to it."""
    model, own = version
    values: dict[str, object] = {"key_env": key_env}
    if own.get("server"):
        declared = GreedyRun.declared().items()
        values |= {
            name: option.field.default for name, option in declared if option.use.needs == "local_model"
        }
    if isinstance(model, OpenModel):
        values["tokenizer"] = None
    return spec_for(cast(AnyModel, model), options.converted(GreedyRun, **values | own))
