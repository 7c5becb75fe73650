"""All that a process needs to make a run's engine."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from kdps.settings.measuring import Runtime, Settings
from kdps.store.manifest import Manifest

if TYPE_CHECKING:
    from kdps.models.opening import Engine


@dataclass(frozen=True, kw_only=True)
class Recipe:
    model: Any
    tokenizer: Any
    settings: Settings
    runtime: Runtime
    created: datetime
    prompt_count: int
    prompt_digest: str
    resumable: bool  # A run that isn't is spared hashing the weights.

    def build(self, notify: Callable[[str], None]) -> tuple["Engine", Manifest]:
        # Slow to import, so whatever can be refused without them has been.
        from kdps.models.opening import load, prepare
        from kdps.models.servers.engine import ServedEngine

        engine: Engine
        if self.runtime.server is None:
            loaded = load(self.model, self.tokenizer, self.settings.dtype, self.runtime, notify)
            engine = prepare(loaded, self.settings, self.runtime, self.created, notify)
            name, server, device = loaded.name, None, str(loaded.model.device)
        else:
            engine = ServedEngine(
                self.model, self.tokenizer, self.settings, self.runtime, self.created, notify
            )
            name, server, device = engine.name, engine.kind, "server"
        return engine, Manifest(
            model=name,
            settings=engine.settings,
            prompt_count=self.prompt_count,
            prompt_digest=self.prompt_digest,
            fingerprint=engine.fingerprint(weights=self.resumable),
            stop_texts=[engine.decode([token]) for token in sorted(engine.stop_tokens)],
            labels=getattr(engine, "labels", None),
            server=server,
            tolerance=engine.tolerance,
            device=device,
            created=self.created.isoformat(),
            versions={name: version(name) for name in ("kdps", "torch", "transformers")},
        )
