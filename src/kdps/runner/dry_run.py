"""The first prompts as the model would see them, found without its weights."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from typing import NamedTuple

from kdps.errors import LoadError, Notify, PromptError
from kdps.grading.defaults import rule_sentence
from kdps.models.endpoint.client import Endpoint
from kdps.models.servers.connection import Connection
from kdps.runner.deciding import settings_for
from kdps.runner.opening import decided
from kdps.runner.question import question_of
from kdps.runner.spec import ModelSpec, RunSpec
from kdps.sources.tree import thinking
from kdps.sources.tree.source import Tree
from kdps.store.prompt_table import PromptTable

SHOWN = 3  # Prompts.


class Preview(NamedTuple):
    """One prompt's text and tokens, and the tokens of each text that is given with it, or why it would fail."""

    number: int
    text: str
    tokens: list[str]
    given: list[tuple[str, list[str]]]
    error: str | None = None


def assumed_endpoint(model: ModelSpec, notify: Notify) -> ModelSpec:
    """The spec of a served model, as a chat endpoint if no tokenizer has its name. The server isn't asked."""
    from kdps.models.checkpoints.loading import load_tokenizer, quiet

    name = str(model.model)
    settings = model.settings
    if settings.tokenizer:
        return model
    try:
        with quiet():
            load_tokenizer(name, settings)
    except LoadError:
        return replace(model, model=Endpoint(name, Connection(settings.server or "", settings.key_env), []))
    return model


def previews(prompts: PromptTable, model: ModelSpec, notify: Notify) -> Iterator[Preview]:
    """The first prompts, through the same plan that a run would make."""
    from kdps.models.unloaded import UnloadedEngine

    settings = settings_for(prompts, model.settings, notify)
    engine = UnloadedEngine(str(model.model), settings, notify)
    spec = RunSpec(
        **vars(model), created=datetime.now(UTC), prompt_count=len(prompts), prompt_digest="", resumable=False
    )
    tree = Tree(engine)
    manifest = decided(spec.manifest_of(tree, fingerprint={}), prompts, notify)
    tree.prepare(manifest.settings, prompts)
    rule = rule_sentence(manifest.settings)
    if rule:
        notify(rule)
    for number, prompt in enumerate(prompts[:SHOWN]):
        try:
            plan, tokens = tree.planned(question_of(manifest).plan, prompt)
        except PromptError as error:
            yield Preview(number, "", [], [], str(error))
        else:
            notice = thinking.dry_run_notice(engine, prompt) if number == 0 else None
            if notice:
                notify(notice)
            given = [(role, engine.token_texts(each)) for role, each in plan.given]
            yield Preview(number, engine.decode(tokens), engine.token_texts(tokens), given)
