"""The options that pick the prompts out of a file."""

from dataclasses import dataclass
from typing import Literal

from kdps.errors import KdpsError
from kdps.settings.measuring import OVER_A_CORPUS, SAMPLING
from kdps.settings.options import Flag, OptionGroup, option
from kdps.settings.parsing import unescaped


@dataclass(frozen=True, kw_only=True)
class Selection(OptionGroup):
    """The options that decide which prompts are read. A resumed run checks the prompts, not these."""

    column: str | None = option(
        None,
        OVER_A_CORPUS,
        "The column that holds the prompts: a name, a nested field, or without a header a number from 1.",
        panel="Prompts",
    )
    template: str | None = option(
        None,
        OVER_A_CORPUS,
        r"Build each prompt from columns, as in 'Q: {question}\nA:'; \n is a line break. "
        "{choices:labelled} lists the row's --choices, whose labels are then scored.",
        panel="Prompts",
        typed_as=Flag(metavar="TEXT", convert=unescaped),
    )
    encoding: str | None = option(
        None,
        OVER_A_CORPUS,
        "The file's text encoding, such as cp1251 or shift_jis, if it isn't Unicode or Western.",
        panel="Prompts",
    )
    limit: int | None = option(
        None, OVER_A_CORPUS, "Take only this many prompts, from the start.", panel="Prompts", least=1
    )
    max_chars: int | None = option(
        None, OVER_A_CORPUS, "Cut each prompt to this many characters.", panel="Prompts", least=1
    )
    preset: Literal["paper"] | None = option(
        None,
        SAMPLING,
        "paper: K = 2,500, top-p 0.9, 32 new tokens, 2,000 prompts cut to 64 characters.",
        panel="Search",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.column is not None and self.template is not None:
            raise KdpsError("--column and --template both say what the prompt is. Leave out one of them.")
