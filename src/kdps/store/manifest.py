"""`run.json`: what a run is, and whether a command may continue it."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import TypeAlias

from kdps.errors import KdpsError, first_line
from kdps.settings.measuring import Settings
from kdps.settings.options import written
from kdps.store.files import replacing
from kdps.store.versions import FORMAT, check_format, check_known, check_release

MANIFEST = "run.json"

Fingerprint: TypeAlias = Mapping[str, object]
"""Digests of the parts of a model that decide its scores, by the name of the part."""


def digest_of(value: object) -> str:
    """The digest of one part of a fingerprint."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()


@dataclass(frozen=True, kw_only=True)
class Manifest:
    """What a run is: its model, settings and prompts. docs/run-format.md describes the fields."""

    model: str
    settings: Settings
    prompt_count: int
    prompt_digest: str
    fingerprint: Fingerprint
    stop_texts: list[str] = field(default_factory=list)
    labels: list[str] | None = None  # A classifier's.
    server: str | None = None  # The kind of server that gave the scores, if one did.
    start_text: str = ""  # What the tokenizer puts before a prompt without a chat template, such as BOS.
    isolated: bool = (
        False  # Whether each sequence runs alone, because the model's scores depend on the batch.
    )
    starts_thinking: bool = False  # Whether the measured responses begin with the model's thinking.
    dequantised: bool = False  # Whether quantised weights ran as plain ones.
    weight_bytes: int | None = None  # In their GGUF file, or else in memory.
    sources: str | None = (
        None  # In `kdps diff`, the digest of the files that decide the results, if files do.
    )
    tolerance: float
    device: str
    created: str
    versions: Mapping[str, str]

    @staticmethod
    def read(folder: Path) -> "Manifest":
        path = folder / MANIFEST
        if not path.is_file():
            if inner := next(
                (sub for sub in ("points", "reference", "first") if (folder / sub / MANIFEST).is_file()), None
            ):
                raise KdpsError(
                    f"{folder} is not itself a run. Give one inside it, such as {folder / inner}."
                )
            raise KdpsError(f"{folder} is not a run: it has no {MANIFEST}. Give the --out of `kdps measure`.")
        try:
            stored = json.loads(path.read_bytes())
            check_format(folder, stored.pop("kdps_format"))
            check_release(folder, stored["versions"]["kdps"])
            check_known(folder, stored, [spec.name for spec in fields(Manifest)])
            renamed = {each.formerly: name for name, each in Settings.options().items() if each.formerly}
            stored["settings"] = {
                renamed.get(name, name): value for name, value in stored["settings"].items()
            }
            check_known(folder, stored["settings"], Settings.options())
            return Manifest(**stored | {"settings": Settings(**stored["settings"])})
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise KdpsError(
                f"{path} is damaged or was not written by kdps ({first_line(error)}). "
                "Restore it, or use another folder."
            ) from error

    def write(self, folder: Path) -> None:
        with replacing(folder / MANIFEST) as file:
            file.write(json.dumps({"kdps_format": FORMAT, **asdict(self)}, indent=2).encode() + b"\n")

    def check_request(self, folder: Path, settings: Settings, prompt_digest: str) -> None:
        """Refuse prompts and settings that would give other results."""
        if settings.command != self.settings.command:
            raise _refusal(folder, f"`kdps {self.settings.command}`", "Use that command")
        if self.labels is not None:  # A label is one token, whatever was asked for.
            settings = replace(settings, max_new_tokens=self.settings.max_new_tokens)
        for name, declared in Settings.options().items():
            stored, given = getattr(self.settings, name), getattr(settings, name)
            if not declared.may_resume(stored, given):
                cause = f"{declared.flag} {written(stored)}, not {written(given)}"
                remedy = "Give that or more" if declared.resume == "larger" else "Give the same setting"
                raise _refusal(folder, cause, remedy)
        if prompt_digest != self.prompt_digest:
            cause = (
                f"other prompts ({self.prompt_count:,} of them), or other cells in the columns that it reads"
            )
            raise _refusal(folder, cause, "Give the same rows")

    def check_model(self, folder: Path, fingerprint: Fingerprint) -> None:
        """Refuse another model than the run's."""
        if what := self.other_part(fingerprint):
            raise _refusal(folder, f"{self.model}, and this model differs in its {what}", "Use that model")

    def other_part(self, fingerprint: Fingerprint) -> str | None:
        """The first part in which that model differs from the run's.

        Configuration entries that only one side has come from a library upgrade, and don't count.
        """
        for part, old in self.fingerprint.items():
            new = fingerprint.get(part)
            what = part.replace("_", " ")
            if isinstance(old, dict) and isinstance(new, dict):
                changed = [key for key in old if key in new and old[key] != new[key]]
                same, what = not changed, f"{what} ({', '.join(changed)})"
            elif part == "scores" and isinstance(old, list) and isinstance(new, list):
                # A server hides its weights, and its scores vary by rounding.
                same = all(abs(a - b) <= 2 * self.tolerance for a, b in zip(old, new, strict=False))
            else:
                same = old == new
            if not same:
                return what
        return None


def _refusal(folder: Path, cause: str, remedy: str) -> KdpsError:
    return KdpsError(
        f"{folder} holds a run made with {cause}. {remedy} to resume it, or choose another --out."
    )
