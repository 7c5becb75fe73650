"""All that a process needs to open a run's engine."""

from dataclasses import dataclass, replace
from datetime import datetime

from kdps.errors import Notify
from kdps.models.engine import CheckedModel, Engine
from kdps.models.sources import ModelSource, TokenizerSource
from kdps.questions import thinking
from kdps.settings.measuring import Settings
from kdps.settings.runtime import Runtime
from kdps.store.manifest import Manifest
from kdps.store.versions import installed_version


@dataclass(frozen=True, kw_only=True)
class ModelSpec:
    """A model as the user gave it, with the options that it runs under."""

    model: "ModelSource | CheckedModel"
    tokenizer: TokenizerSource
    settings: Settings
    runtime: Runtime

    def checked(self, notify: Notify) -> CheckedModel:
        # Slow to import, so whatever can be refused without it has been.
        from kdps.models.opening import check_model

        return check_model(self.model, self.tokenizer, self.settings.dtype, self.runtime, notify)


@dataclass(frozen=True, kw_only=True)
class RunSpec(ModelSpec):
    """A model, and the run that it is opened for."""

    created: datetime
    prompt_count: int
    prompt_digest: str
    resumable: bool  # A run that isn't is spared hashing the weights.

    def open(self, notify: Notify) -> tuple[Engine, Manifest]:
        engine = self.checked(notify).engine(self.settings, self.runtime, self.created, notify)
        if is_thinking := thinking.starts_thinking(engine):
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
            weight_bytes=engine.weight_bytes,
            tolerance=engine.tolerance,
            device=engine.device,
            created=self.created.isoformat(),
            versions={name: installed_version(name) for name in ("kdps", "torch", "transformers")},
        )
