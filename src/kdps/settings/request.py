"""From the keywords that a command was given to its checked options."""

from collections.abc import Mapping
from typing import TypeVar, cast

from kdps.errors import KdpsError
from kdps.settings.edit_kinds import parse_edits
from kdps.settings.exploring import Accuracy, Comparing, Grid
from kdps.settings.measuring import ODDS_OPTIONS, Settings
from kdps.settings.options import Command, Need, Option, OptionGroup
from kdps.settings.placeholders import has_listing
from kdps.settings.reading import Export, Listing
from kdps.settings.runtime import Runtime
from kdps.settings.selection import Selection
from kdps.settings.view import Pictures, View

G = TypeVar("G", bound=OptionGroup)

GROUPS = (Grid, Accuracy, Comparing, Listing, Export, Pictures, View, Settings, Selection, Runtime)
_PRESETS: dict[object, dict[str, object]] = {
    "paper": {
        "method": "sample",
        "k": 2500,
        "top_p": 0.9,
        "max_new_tokens": 32,
        "max_chars": 64,
        "limit": 2000,
    }
}
_LACKING_IN_A_SERVER: dict[Need | None, str] = {
    "local_model": "decides how the model runs",
    "whole_distribution": "gives no whole distribution",
}


def options_of(command: Command) -> dict[str, Option]:
    """The options that the command takes, by name."""
    declared = (each for group in GROUPS for each in group.options().values())
    return {each.name: each for each in declared if command in each.commands}


class Request:
    """The keywords that a command was given. They win over its own defaults, and those over the preset."""

    def __init__(self, command: Command, keywords: Mapping[str, object]) -> None:
        options, keywords = options_of(command), dict(keywords)
        self._command, self._keywords = command, keywords
        for name, declared in options.items():
            if declared.formerly in keywords:
                if name in keywords:
                    raise KdpsError(f"{name} and {declared.formerly} are one option. Leave out one of them.")
                keywords[name] = keywords.pop(declared.formerly or name)
            if declared.load and name in keywords:
                keywords[name] = declared.load(keywords[name])
        if unknown := sorted(set(keywords) - set(options)):
            raise KdpsError(
                f"{command} has no option {unknown[0]!r}. Its options are {', '.join(sorted(options))}."
            )
        if command == "boundary":
            self._imply_odds()
        if command == "flip":
            self._check_flip()
        self._served = keywords.get("server") is not None
        for name, value in keywords.items():
            lack = _LACKING_IN_A_SERVER.get(options[name].needs)
            if self._served and lack and value not in (None, options[name].default):
                raise KdpsError(
                    f"A server {lack}, so {options[name].flag} can't apply. Leave out it or --server."
                )

    def _imply_odds(self) -> None:
        """With `odds`, take the sampler of `kdps answers`. Without it, refuse its options."""
        options = options_of("answers")
        if self._keywords.get("odds"):
            self.imply({"top_p": options["top_p"].defaults["answers"], "answer": "normalized"})
        elif idle := [options[name].flag for name in ODDS_OPTIONS if name in self._keywords]:
            raise KdpsError(f"{idle[0]} is about the answers' total probabilities. Give --odds too.")

    def _check_flip(self) -> None:
        if not parse_edits(cast(str, self._keywords.get("edits", "harmless"))):
            raise KdpsError("--edits names no kind. Give some, such as harmless.")
        if self._keywords.get("template") is not None and self._keywords.get("max_chars") is not None:
            raise KdpsError("--max-chars would cut into the fields of --template. Leave out one of them.")

    def imply(self, values: Mapping[str, object]) -> None:
        """Take these values for the command's options that were not given."""
        unused = {"target"} if self._command == "trace" and "answer" not in self._keywords else set()
        for name in (values.keys() - unused) & options_of(self._command).keys():
            self._keywords.setdefault(name, values[name])

    def get(self, group: type[G]) -> G:
        """The checked values of one group of options."""
        preset = _PRESETS.get(str(self._keywords.get("preset")), {})
        values = {}
        for name, declared in group.options().items():
            taken = self._command in declared.commands
            if self._served and declared.needs in _LACKING_IN_A_SERVER:
                continue
            if taken and name in self._keywords:
                values[name] = self._keywords[name]
            elif self._command in declared.defaults:
                values[name] = declared.defaults[self._command]
            elif taken and name in preset:
                values[name] = preset[name]
        if group is Settings:
            values["lists_choices"] = has_listing(str(self._keywords.get("template")))
        return group(**values)
