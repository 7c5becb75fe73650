"""Rules, which turn a response's text into its answer."""

import json
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import partial

from kdps.cells import lookup
from kdps.errors import KdpsError, first_line
from kdps.grading.normalizing import last_number, normalized, stem
from kdps.settings.answer_rule import NAMED_RULES, NamedFunction

NO_MATCH = "(no match)"
_PREFIXES = ("contains", "json")
# With these, more text can undo a match that doesn't reach the end.
_LOOKS_FURTHER = re.compile(r"\$|\\[Zz]|\(\?[!=>]|[*+?}]\+")


@dataclass(frozen=True)
class Rule:
    """How one row's responses are read.

    `answer` gives a text's answer, or None if it has none. `is_settled` tells whether every continuation of a
    text has that same answer. It may say no where it can't tell, and a rule that never can has none.
    A text can be continued only to answers whose `stem` begins with its own. `only` lists all answers, if known.
    """

    answer: Callable[[str], str | None]
    is_settled: Callable[[str], bool] | None = None
    has_yes_or_no_targets: bool = False
    stem: Callable[[str], str] | None = None
    only: tuple[str, ...] = ()
    bare: "Rule | None" = (
        None  # If this one skips thoughts, the rule for text that has none, such as a target.
    )

    def key(self, text: str) -> str:
        """The name under which the text's answer is stored. Texts without an answer share one."""
        return NO_MATCH if (answer := self.answer(text)) is None else answer

    def target_key(self, target: str) -> str:
        """The answer that a target stands for. A target in which the rule finds none is that answer itself."""
        if self.has_yes_or_no_targets and (word := _YES_OR_NO.get(target.casefold())):
            return word
        return target if (answer := (self.bare or self).answer(target)) is None else answer


_YES_OR_NO = {"yes": "yes", "true": "yes", "no": "no", "false": "no"}


def rule_for(name: str, row: Mapping[str, object], choices: Sequence[str], targets: Sequence[str]) -> Rule:
    """The rule of that name, for a row with these choices and right answers."""
    if isinstance(name, NamedFunction):
        return Rule(partial(_call, name, row))
    if name == "normalized":
        return Rule(normalized, stem=stem)
    if name == "last-number":
        return Rule(last_number)
    if name == "first-mention":
        mentions = _Mentions(choices or targets)
        return Rule(mentions.first, mentions.is_first_settled)
    if name == "contains-target":
        return _contains(_Mentions(targets).pattern, can_settle=True)
    if name.startswith("contains:"):
        pattern = name.removeprefix("contains:")
        return replace(
            _contains(re.compile(pattern), can_settle=not _LOOKS_FURTHER.search(pattern)),
            has_yes_or_no_targets=True,
        )
    if name.startswith("json:"):
        return Rule(partial(_json_field, name.removeprefix("json:")), _has_whole_object)
    return Rule(partial(_first_match, re.compile(name)))


def by_label_or_text(texts: Mapping[str, str]) -> Rule:
    """`first-mention` for choices that a prompt lists. `texts` has each one's text, its answer, by its label."""
    answers = {**texts, **{text: text for text in texts.values()}}
    mentions = _Mentions(list(answers))
    return Rule(lambda text: answers.get(mentions.first(text) or ""), mentions.is_first_settled)


class _Mentions:
    """Finds names as whole words, in any letter case. A single letter keeps its case, or "a" would name A."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = sorted(dict.fromkeys(name.strip() for name in names), key=len, reverse=True)
        self.pattern = re.compile("|".join(f"({_whole_words(name)})" for name in self._names))

    def first(self, text: str) -> str | None:
        match = self.pattern.search(text)
        return self._names[(match.lastindex or 1) - 1] if match else None

    def is_first_settled(self, text: str) -> bool:
        """Whether a name is found, and none that starts as early may still be under way."""
        if (match := self.pattern.search(text)) is None or not _is_past(match):
            return False
        starts = range(max(0, len(text) - len(self._names[0]) - 1), match.start() + 1)
        tails = [text[start:].lower() for start in starts]
        return not any(name.lower().startswith(tail[:-1]) for name in self._names for tail in tails)


def _whole_words(name: str) -> str:
    """A pattern for the name, but not within a longer word or number: 7 is not in 17, 7.5 or -7."""
    before = r"(?<![\w.-])(?<!\d,)" if name[:1].isdigit() else r"(?<!\w)" if _is_spaced(name[:1]) else ""
    after = r"(?!\w|[.,]\d)" if name[-1:].isdigit() else r"(?![\w#+])" if _is_spaced(name[-1:]) else ""
    return f"{before}(?{'i' if len(name) > 1 else ''}:{re.escape(name)}){after}"


def _is_spaced(character: str) -> bool:
    """Whether it is a letter of a script that puts spaces between words."""
    return character.isalnum() and unicodedata.east_asian_width(character) != "W"


def _is_past(match: re.Match[str]) -> bool:
    """Whether the text goes on far enough to show that the match's last word or number has ended."""
    return match.string[match.end() :] not in ("", ".", ",", "\n")


def _contains(pattern: re.Pattern[str], *, can_settle: bool) -> Rule:
    def is_settled(text: str) -> bool:
        return (match := pattern.search(text)) is not None and _is_past(match)

    def answer(text: str) -> str:
        return "yes" if pattern.search(text) else "no"

    return Rule(answer, is_settled if can_settle else None, only=("yes", "no"))


def _first_match(pattern: re.Pattern[str], text: str) -> str | None:
    """The first match, or its group named `key`."""
    match = pattern.search(text)
    return match["key" if "key" in pattern.groupindex else 0] if match else None


def _json_field(path: str, text: str) -> str | None:
    """The field of the first whole JSON object. A number is given by its value, and a text as it is."""
    start = text.find("{")
    while start >= 0:
        try:
            value = lookup(json.JSONDecoder().raw_decode(text, start)[0], path)
        except json.JSONDecodeError as error:  # An object inside a broken one is not the first.
            start = text.find("{", max(error.pos, start + 1))
            continue
        if isinstance(value, float) and value.is_integer():
            return str(int(value))
        return value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return None


def _has_whole_object(text: str) -> bool:
    with suppress(ValueError):
        json.JSONDecoder().raw_decode(text, text.index("{"))
        return True
    return False


def _call(rule: NamedFunction, row: Mapping[str, object], text: str) -> str | None:
    try:
        answer = rule.function(text, row)
    except Exception as error:  # The user's code may raise anything.
        raise KdpsError(
            f"The --answer function raised {type(error).__name__} ({first_line(error)}) on the text {text[:80]!r}. "
            "It gets (text, row), and should return None for a text without an answer."
        ) from error
    return None if answer is None else str(answer)


def is_yes_or_no(name: str | None) -> bool:
    return (name or "").startswith(("contains:", "contains-target"))


def mistaken_targets_notice(name: str, targets: Iterable[str]) -> str | None:
    """A notice, if `contains:` would turn targets that look like answers into a yes or no."""
    if not name.startswith("contains:"):
        return None
    odd = next((target for target in targets if target.casefold() not in _YES_OR_NO), None)
    return odd and (
        f'Under --answer contains:, a target counts as "yes" if it holds a match, so {odd[:40]!r} is '
        f'"{rule_for(name, {}, [], []).target_key(odd)}". '
        "To look for each row's own target, give --answer contains-target."
    )


def misspelling_notice(name: str) -> str | None:
    """A notice, if the name will be read as a regular expression but looks meant as another rule."""
    start, colon, rest = name.partition(":")
    is_known = name in NAMED_RULES or isinstance(name, NamedFunction) or (colon and start in _PREFIXES)
    if is_known or not re.fullmatch(r"[\w./-]+", start):
        return None
    if colon:
        meant = ", ".join(f"{prefix}:{rest}" for prefix in get_close_matches(start.lower(), _PREFIXES))
    elif name.endswith(".py"):
        meant = "file.py:function"
    else:
        meant = ", ".join(get_close_matches(name, [*NAMED_RULES, "json:FIELD", "contains:REGEX"]))
    return f"--answer {name} is read as a regular expression. Did you mean {meant}?" if meant else None
