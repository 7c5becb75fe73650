"""`run.json`: what a run is, and whether a command may continue it."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

from kdps.errors import KdpsError, first_line
from kdps.settings.measuring import Settings
from kdps.settings.options import flag, written
from kdps.store.files import replacing

FORMAT = 1
MANIFEST = "run.json"


@dataclass(frozen=True, kw_only=True)
class Manifest:
    """docs/run-format.md describes the fields."""

    model: str
    settings: Settings
    prompt_count: int
    prompt_digest: str
    fingerprint: Mapping[str, Any]
    stop_texts: list[str]
    labels: list[str] | None  # A classifier's.
    server: str | None  # The kind of server that gave the scores, if one did.
    tolerance: float
    device: str
    created: str
    versions: Mapping[str, str]

    @staticmethod
    def read(folder: Path) -> "Manifest":
        path = folder / MANIFEST
        if not path.is_file():
            if inner := next(
                (sub for sub in ("points", "reference") if (folder / sub / MANIFEST).is_file()), None
            ):
                raise KdpsError(
                    f"{folder} is not itself a run. Give one inside it, such as {folder / inner}."
                )
            raise KdpsError(f"{folder} is not a run: it has no {MANIFEST}. Give the --out of `kdps measure`.")
        try:
            stored = json.loads(path.read_bytes())
            check_format(folder, stored["kdps_format"])
            stored["settings"] = Settings(**stored["settings"])
            return Manifest(**{spec.name: stored[spec.name] for spec in fields(Manifest)})
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise KdpsError(
                f"{path} is damaged or was not written by kdps ({first_line(error)}). "
                "Restore it, or use another folder."
            ) from error

    def write(self, folder: Path) -> None:
        with replacing(folder / MANIFEST) as file:
            file.write(json.dumps({"kdps_format": FORMAT, **asdict(self)}, indent=2).encode() + b"\n")

    def check_request(self, folder: Path, settings: Settings, prompt_digest: str) -> None:
        """Refuse prompts and settings that would give other results. What is left open is not compared."""
        if prompt_digest != self.prompt_digest:
            raise _refusal(folder, f"other prompts ({self.prompt_count:,} of them)", "Give the same prompts")
        if settings.level != self.settings.level:
            command = "trace" if self.settings.level == "token" else "measure"
            raise _refusal(folder, f"`kdps {command}`", "Use that command")
        old, new = asdict(self.settings), asdict(settings)
        for name, value in new.items():
            left_open = (name, value) in (("chat", None), ("dtype", "auto"))
            left_open |= name == "max_new_tokens" and self.labels is not None
            if value != old[name] and not left_open and not (name == "budget" and value > old[name]):
                cause = f"{flag(name)} {written(old[name])}, not {written(value)}"
                raise _refusal(folder, cause, "Give the same setting")

    def check_model(self, folder: Path, fingerprint: Mapping[str, Any]) -> None:
        """Configuration entries that only one side has come from a library upgrade, and don't count."""
        for part, old in self.fingerprint.items():
            new = fingerprint.get(part)
            what = part.replace("_", " ")
            if isinstance(old, dict) and isinstance(new, dict):
                changed = [key for key in old if key in new and old[key] != new[key]]
                same, what = not changed, f"{what} ({', '.join(changed)})"
            elif part == "scores" and new:  # A server hides its weights, and its scores vary by rounding.
                same = all(abs(a - b) <= 2 * self.tolerance for a, b in zip(old, new, strict=False))
            else:
                same = old == new
            if not same:
                raise _refusal(
                    folder, f"{self.model}, and this model differs in its {what}", "Use that model"
                )


def check_format(folder: Path, format: int) -> None:
    if format > FORMAT:
        raise KdpsError(f"{folder} is in format {format}, and this kdps reads up to {FORMAT}. Upgrade kdps.")


def _refusal(folder: Path, cause: str, remedy: str) -> KdpsError:
    return KdpsError(
        f"{folder} holds a run made with {cause}. {remedy} to resume it, or choose another --out."
    )
