"""The options of the commands that ask a model."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import ClassVar, Literal, TypeAlias

from kdps.cells import fold
from kdps.errors import KdpsError
from kdps.settings.answer_rule import NamedFunction, check_answer, load_answer
from kdps.settings.edit_kinds import OF_THE_LIST, parse_edits, parse_names
from kdps.settings.options import Command, Flag, OptionGroup, Resume, option
from kdps.settings.parsing import parse_chat_options, parse_choices, parse_stop, typed_chat_options, unescaped
from kdps.settings.placeholders import LISTED, LISTING, fields_of

Dtype: TypeAlias = Literal["auto", "float32", "bfloat16", "float16", "float64"]

TargetReading: TypeAlias = Literal["auto", "text", "letter", "index0", "index1"]

Role: TypeAlias = Literal["first", "rival"]

ASKING: tuple[Command, ...] = ("measure", "answers", "diff", "flip", "trace", "converge", "boundary")
OVER_A_CORPUS: tuple[Command, ...] = ("measure", "answers", "diff", "flip", "trace", "converge")
OPENING: tuple[Command, ...] = (*ASKING, "open")
WITH_ONE_MODEL: tuple[Command, ...] = tuple(command for command in OPENING if command != "diff")
SAMPLING: tuple[Command, ...] = ("measure", "converge")
WITH_ODDS: tuple[Command, ...] = ("answers", "diff", "boundary")
WITH_A_SAMPLER: tuple[Command, ...] = (*SAMPLING, *WITH_ODDS)

ODDS_OPTIONS = ("top_p", "top_k", "temperature", "seed", "width", "confidence")
SAMPLER_OPTIONS = ("k", "top_p", "top_k", "temperature", "seed", "all_samples")
MAX_K = 10_000_000
_CONFLICTS = {
    "choices": ("method", "eta", "stop"),
    "eta": ("method", "decide"),
    "decide": ("all_samples", "target"),
    "window": ("answer",),
    "odds": ("min_new_tokens",),
}


@dataclass(frozen=True, kw_only=True)
class Settings(OptionGroup):
    """The options that decide a run's results, and are stored with it.

    A run that was stored before an option existed reads as having its default. So that default must be what
    kdps did until then.
    """

    resume: ClassVar[Resume] = "same"

    method: Literal["exact", "sample"] = option(
        "exact",
        ["measure"],
        "exact proves the two best responses; sample is the paper's K-DPS.",
        panel="Search",
    )
    budget: int = option(
        20_000,
        tuple(command for command in ASKING if command != "flip"),
        "Most nodes, each a next-token distribution, that a prompt may take.",
        panel="Search",
        defaults={"answers": 100_000, "diff": 100_000},
        resume="larger",
        least=1,
    )
    decide: float | None = option(
        None,
        ["measure"],
        "Stop each search once its side of this potential is proven.",
        panel="Search",
        least=0,
        most=1e12,
    )
    eta: float | None = option(
        None,
        SAMPLING,
        "Search this far under the runner-up, for the local bound and its K.",
        panel="Search",
        defaults={"converge": 0.1},
        needs="whole_distribution",
        least=0,
        most=100,
    )

    odds: bool = option(
        False,
        ["boundary"],
        "Race the answers' total probabilities, as `kdps answers` does, and not their best responses.",
        panel="Search",
        defaults={"answers": True},
    )
    width: float = option(
        0.05,
        WITH_ODDS,
        "Go on until every answer's interval is this narrow.",
        panel="Search",
        resume="any",
        least=1e-9,
        most=1,
    )
    confidence: float = option(
        0.95,
        WITH_ODDS,
        "The chance that all of a prompt's statistical intervals hold.",
        panel="Search",
        least=1e-9,
        most=1,
    )
    threshold: float | None = option(
        None,
        ["answers"],
        "Stop as soon as the probability of being right is known to be above or below this.",
        panel="Search",
        resume="any",
        least=1e-9,
        most=1,
    )

    k: int = option(
        2500,
        SAMPLING,
        "Draws for each prompt.",
        panel="Sampling",
        defaults={"converge": 20_000},
        least=1,
        most=MAX_K,
        typed_as=Flag("-k"),
    )
    top_p: float = option(
        0.9,
        WITH_A_SAMPLER,
        "Draw from the best tokens that hold this share.",
        panel="Sampling",
        defaults={"answers": 1.0, "diff": 1.0},
        helps={"boundary": "Draw from the best tokens that hold this share. With --odds, the default is 1."},
        least=1e-9,
        most=1,
    )
    top_k: int | None = option(
        None, WITH_A_SAMPLER, "Draw from this many best tokens.", panel="Sampling", least=1
    )
    temperature: float = option(
        1.0,
        WITH_A_SAMPLER,
        "Divides the logits that tokens are drawn from.",
        helps={"diff": "Also find how each answer's probability moved, when sampling at this temperature."},
        panel="Sampling",
        least=1e-6,
        most=1e6,
    )
    seed: int = option(0, WITH_A_SAMPLER, "The same seed gives the same draws.", panel="Sampling")
    all_samples: bool = option(
        False, SAMPLING, "Finish every draw, even those that can't matter.", panel="Sampling"
    )
    ladder: tuple[int, ...] = option((), [], "Also give the estimate for each of these K.", parse=tuple)

    max_new_tokens: int = option(
        8,
        ASKING,
        "A response ends after this many tokens.",
        panel="Responses",
        defaults={"answers": 32, "diff": 256, "flip": 32, "trace": 256, "boundary": 2},
        least=1,
    )
    min_new_tokens: int = option(
        0,
        ["measure", "trace", "converge", "boundary"],
        "Leave out responses that stop sooner.",
        panel="Responses",
        needs="text",
        least=0,
    )
    stop: tuple[str, ...] = option(
        (),
        ASKING,
        r"Text that ends a response; \n is a line break. Repeatable.",
        panel="Responses",
        needs="text",
        parse=parse_stop,
        typed_as=Flag(metavar="TEXT", type=list[str], convert=lambda texts: list(map(unescaped, texts))),
    )
    choices: tuple[str, ...] = option(
        (),
        ["measure", "answers", "diff", "flip", "boundary"],
        "The only responses: A,B or a JSON list; a column that lists them; or a column for each.",
        helps={
            "diff": "The answers to look for in a response: A,B or a JSON list, or the columns that hold them."
        },
        panel="Responses",
        needs="text",
        parse=parse_choices,
        typed_as=Flag(metavar="A,B", type=str),
    )
    answer: str | None = option(
        None,
        ASKING,
        "The rule that turns a response into its answer: final, normalized, last-number, first-mention, json:FIELD, "
        "contains:REGEX, contains-target, file.py:function, or a regular expression. "
        "answers, diff and flip choose one if you don't.",
        panel="Responses",
        load=load_answer,
        parse=check_answer,
        formerly="same_answer",
        typed_as=Flag(metavar="RULE"),
    )
    answer_reason: str | None = option(None, [], "Why kdps chose the rule, if it did.", resume="any")
    target: str | None = option(
        None,
        ["measure", "answers", "diff", "flip", "trace"],
        "The column with the right answer.",
        panel="Responses",
    )
    target_as: TargetReading = option(
        "auto",
        ["measure", "answers", "diff", "flip"],
        "How targets name choices: by text, by letter, or by number from 0 or from 1.",
        panel="Responses",
        resume="same_if_given",
    )

    lists_choices: bool = option(
        False, [], "Whether --template lists the choices, whose labels are then scored."
    )

    edits: tuple[str, ...] = option(
        (),
        ["flip"],
        "The kinds to try: harmless (case, spacing, punctuation, quotes, separator, order, labels), typo, drop, "
        "variant, or all. The default is harmless.",
        panel="Edits",
        defaults={"flip": "harmless"},
        parse=parse_edits,
        typed_as=Flag(metavar="KINDS", type=str),
    )
    variants: str | None = option(None, ["flip"], "The column with your own paraphrases.", panel="Edits")
    fields: tuple[str, ...] = option(
        (),
        ["flip"],
        "The fields of --template that may change, with `choices` for its list. Else all.",
        panel="Edits",
        parse=parse_names,
        typed_as=Flag(metavar="NAMES", type=str),
    )
    max_edits: int = option(3, ["flip"], "Combine up to this many edits.", panel="Edits", least=1, most=10)
    max_tries: int = option(
        200,
        ["flip"],
        "Most variants to try for a prompt.",
        panel="Edits",
        resume="larger",
        least=1,
        most=100_000,
    )
    template: str | None = option(
        None, ["flip"], "The --template of `Selection`, which says what may change."
    )

    level: Literal["response", "token"] = option(
        "response", [], "What a gap is between.", defaults={"trace": "token"}
    )
    window: int = option(
        1, ["trace"], "Compare continuations of this many tokens at each position.", panel="Trace", least=1
    )
    response: str | None = option(
        None, ["trace"], "The column with the response to follow. Else the greedy one.", panel="Trace"
    )
    probe: int = option(
        8,
        ["trace"],
        "With --answer, follow the rival token to its own answer at this many of the closest positions.",
        panel="Trace",
        least=0,
    )

    role: Role | None = option(None, [], "The model's part in `kdps diff`.")

    chat: bool | None = option(
        None,
        ASKING,
        "Use the chat template. On if the model has one.",
        panel="Prompts",
        resume="same_if_given",
        needs="text",
    )
    system: str | None = option(
        None, ASKING, "System message, for prompts without their own.", panel="Prompts", needs="text"
    )
    prefill: str = option(
        "", ASKING, "Start the response with this text, which is not scored.", panel="Prompts", needs="text"
    )
    thinking: Literal["off", "greedy"] | None = option(
        None,
        ASKING,
        "For a thinking model: turn its thinking off, or let it think greedily and measure what follows.",
        panel="Prompts",
        needs="text",
    )
    max_thought_tokens: int = option(
        4096, ASKING, "With --thinking greedy, close a thought after this many.", panel="Prompts", least=1
    )
    chat_options: Mapping[str, object] = option(
        {},
        ASKING,
        "A chat template variable, such as reasoning_effort=low. Repeatable.",
        panel="Prompts",
        needs="text",
        parse=parse_chat_options,
        typed_as=Flag("--chat-option", "NAME=VALUE", list[str], typed_chat_options),
    )

    dtype: Dtype = option(
        "auto",
        OPENING,
        "auto is float32 wherever the model fits.",
        panel="Model",
        resume="same_if_given",
        needs="local_model",
    )

    def __post_init__(self) -> None:
        if self.temperature == 0:
            raise KdpsError(
                "--temperature must be above 0. For greedy decoding, use `kdps trace` or --top-k 1."
            )
        super().__post_init__()
        if self.variants is not None:
            object.__setattr__(self, "edits", parse_edits([*self.edits, "variant"]))
        if self.lists_choices and not self.choices:
            raise KdpsError(f"{LISTING} lists the row's --choices. Give those, in a command that takes them.")
        if self.edits:
            self._check_edits()
        given = {each.name: each.flag for each in self.given()}
        if self.answer == "first-mention" and not self.choices and self.target is None:
            raise KdpsError("--answer first-mention looks for the row's answers. Give --choices or --target.")
        if not self.scores_choices:
            given.pop("choices", None)
        if self.answer == "contains-target" and self.target is None:
            raise KdpsError(
                "--answer contains-target looks for the row's right answer. Give --target COLUMN."
            )
        if "max_thought_tokens" in given and self.thinking != "greedy":
            raise KdpsError(
                "--max-thought-tokens works only with --thinking greedy. Give that, or leave it out."
            )
        if self.odds:
            self._check_odds()
        if (
            self.level == "token"
            and self.answer is None
            and (idle := given.get("target") or given.get("probe"))
        ):
            raise KdpsError(f"{idle} is about the traced response's answer. Give --answer RULE too.")
        if "method" in given:
            given["method"] += f" {self.method}"
        for name, others in _CONFLICTS.items():
            for other in others:
                if name in given and other in given:
                    raise KdpsError(
                        f"{given[name]} and {given[other]} don't go together. Leave out one of them."
                    )
        if self.min_new_tokens > self.max_new_tokens:
            raise KdpsError(
                f"--min-new-tokens {self.min_new_tokens} is more than --max-new-tokens {self.max_new_tokens}, "
                "so no response is possible. Lower the first or raise the second."
            )

    def _check_edits(self) -> None:
        if "variant" in self.edits and self.variants is None:
            raise KdpsError("--edits variant tries your own paraphrases. Give --variants COLUMN.")
        if self.template is None and self.fields:
            raise KdpsError("--fields names fields of --template. Give that too.")
        known = (
            [*fields_of(self.template), *([LISTED] if self.lists_choices else [])] if self.template else []
        )
        if unknown := [name for name in self.fields if fold(name) not in map(fold, known)]:
            raise KdpsError(
                f"--template has no field {unknown[0]!r}. Give --fields some of: {', '.join(known)}."
            )
        chosen = list(self.fields or known)
        is_listed = self.lists_choices and LISTED in map(fold, chosen)
        if set(self.edits) <= OF_THE_LIST and not is_listed:
            raise KdpsError(f"The order and the labels are those of {LISTING}. Put that in --template.")
        if self.variants is not None and self.template and len(chosen) - is_listed != 1:
            raise KdpsError(f"A paraphrase replaces one field. Give --fields one of: {', '.join(known)}.")

    def _check_odds(self) -> None:
        if self.confidence == 1:
            raise KdpsError(
                "No draws give --confidence 1. Give less, such as 0.99. The proven intervals are certain."
            )
        if self.threshold is not None and self.target is None:
            raise KdpsError("--threshold is about the probability of being right. Give --target COLUMN too.")
        if self.scores_choices and (self.temperature, self.top_p, self.top_k) != (1, 1, None):
            raise KdpsError(
                "--choices are scored with the model's own probabilities. Leave out --temperature, --top-p and "
                "--top-k, or read open responses with --answer final."
            )

    @property
    def command(self) -> Command:
        """The command that makes a single run with these settings."""
        if self.role:
            return "diff"
        if self.edits:
            return "flip"
        return "answers" if self.odds else "trace" if self.level == "token" else "measure"

    @property
    def scores_choices(self) -> bool:
        """Whether the choices are the only responses, and not names to look for in open ones."""
        return bool(self.choices) and self.answer not in ("final", "first-mention")

    @property
    def awaits_rule(self) -> bool:
        """Whether kdps is to choose the rule."""
        return self.answer is None and self.command in ("answers", "diff", "flip")

    @property
    def reads_objects(self) -> bool:
        """Whether the rule may find its answer in a target that is an object."""
        return isinstance(self.answer, NamedFunction) or (self.answer or "").startswith("json:")

    @property
    def compared_tokens(self) -> int:
        """The length of the responses, or continuations, whose log-probabilities make a gap."""
        is_greedy = self.level == "token" or self.role or (self.edits and not self.scores_choices)
        return self.window if is_greedy else self.max_new_tokens

    @property
    def choices_column(self) -> str | None:
        """The column that holds each row's choices. One choice would be no contest, so it names a column."""
        return self.choices[0] if len(self.choices) == 1 else None

    @property
    def columns(self) -> list[str]:
        """The input columns that results depend on."""
        named = self.choices_column, *self.choice_columns, self.target, self.response, self.variants
        return [name for name in named if name is not None]

    @property
    def choice_columns(self) -> list[str]:
        """The columns that hold one choice each, if every choice is written as `{column}`."""
        fields = [re.fullmatch(r"\{([^{}\"':]+)\}", choice) for choice in self.choices]
        return [field[1] for field in fields if field] if len(fields) > 1 and all(fields) else []

    def deciding_columns(self, present: Sequence[str]) -> Sequence[str]:
        """The input columns in which equal prompts must agree to share a result. A function may read any."""
        return present if isinstance(self.answer, NamedFunction) else self.columns

    def without_unused(self) -> tuple["Settings", list[str]]:
        """These settings with the other method's options at their defaults, and the flags that changed."""
        unused: tuple[str, ...] = ("budget",)
        if self.odds:
            unused = ()
        elif self.method == "exact":  # The local bound is about a sampler, though it draws nothing.
            unused = SAMPLER_OPTIONS if self.eta is None else ("seed", "all_samples")
        kept = {name: value for name, value in asdict(self).items() if name not in unused}
        return Settings(**kept), [each.flag for each in self.given() if each.name in unused]
