"""All that a process needs to open a run's engine."""

from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache
from importlib.metadata import version
from typing import Self

from kdps.errors import KdpsError, Notify
from kdps.models.endpoint.client import Endpoint, endpoint_for
from kdps.models.engine import CheckedModel, Engine
from kdps.models.servers.interface import ONLY_CHATS
from kdps.models.sources import ModelSource
from kdps.options.rule import NamedFunction
from kdps.options.settings import Settings
from kdps.runner import thinking
from kdps.store.manifest import Manifest, digest_of
from kdps.store.versions import VERSION


@dataclass(frozen=True, kw_only=True)
class ModelSpec:
    """A model as the user gave it, with the options that it runs under."""

    model: "ModelSource | CheckedModel | Endpoint"
    settings: Settings

    @property
    def endpoint(self) -> Endpoint | None:
        return self.model if isinstance(self.model, Endpoint) else None

    @property
    def source(self) -> "ModelSource | CheckedModel":
        """The model, for work that needs its tokens."""
        if isinstance(self.model, Endpoint):
            raise KdpsError(f"{self.model.name} is behind a chat endpoint. {ONLY_CHATS}")
        return self.model

    def reached(self, notify: Notify) -> Self:
        """The spec with its chat endpoint as the model, if it has one."""
        return replace(self, model=endpoint_for(self.model, self.settings, notify) or self.model)

    def with_settings(self, settings: Settings) -> Self:
        return replace(self, settings=settings)

    def checked(self, notify: Notify) -> CheckedModel:
        # Slow to import, so whatever can be refused without it has been.
        from kdps.models.opening import check_model

        return check_model(self.source, self.settings, notify)

    def is_chat(self) -> bool:
        """Whether a run would use a chat template. That is found without the weights."""
        if self.endpoint:
            return True
        from kdps.models.lineup import is_chat_model

        return self.settings.chat is not False and is_chat_model(self.source, self.settings)

    def sources(self) -> str | None:
        """The digest of all that decides the results beside the settings, or None if that isn't all in files."""
        from kdps.models.lineup import digests_of_sources

        if isinstance(self.settings.rule, NamedFunction):  # It may import or read anything.
            return None
        files = digests_of_sources(self.source, self.settings)
        return digest_of([files, _versions(), self.settings.device]) if files else None


@dataclass(frozen=True, kw_only=True)
class RunSpec(ModelSpec):
    """A model, and the run that it is opened for."""

    created: datetime
    prompt_count: int
    prompt_digest: str
    resumable: bool  # A run that isn't is spared hashing the weights.

    def open(self, notify: Notify) -> tuple[Engine, Manifest]:
        engine = self.checked(notify).engine(self.settings, self.created, notify)
        is_thinking = thinking.starts_thinking(engine)
        if is_thinking and not engine.settings.whole_replies:
            notify(thinking.NOTICE)
        return engine, replace(self.manifest_of(engine), starts_thinking=is_thinking)

    def manifest_of(self, engine: Engine) -> Manifest:
        return Manifest(
            model=engine.name,
            settings=engine.settings,
            prompt_count=self.prompt_count,
            prompt_digest=self.prompt_digest,
            fingerprint=engine.fingerprint(weights=self.resumable),
            stop_texts=[engine.decode([token]) for token in sorted(engine.stop_tokens)],
            labels=engine.labels,
            server=engine.server,
            start_text="" if engine.labels else engine.tokenization.start_text,
            isolated=engine.isolated,
            dequantised=engine.dequantised,
            weight_bytes=engine.weight_bytes,
            tolerance=engine.tolerance,
            device=engine.device,
            created=self.created.isoformat(),
            versions=_versions(),
        )


@cache
def _versions() -> dict[str, str]:
    return {"kdps": VERSION, "torch": version("torch"), "transformers": version("transformers")}
