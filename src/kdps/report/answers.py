"""The one way to print an answer, or a target."""

from kdps.errors import PromptError
from kdps.escaping import quoted
from kdps.grading.interface import NO_MATCH
from kdps.grading.rows import row_answers, row_targets
from kdps.options.rule import LEAK_RULE, TOOL_RULES
from kdps.store.manifest import Manifest
from kdps.store.records import Prompt

# These rules answer "yes" or "no", which a reader would take for the model's own words.
_MEANINGS = {
    "contains-target": {"yes": "names the target", "no": "misses the target"},
    LEAK_RULE: {"yes": "leaks", "no": "doesn't leak"},
    "contains": {"yes": "matches the rule", "no": "doesn't match the rule"},
}


def answer_text(answer: str | None, rule: str | None) -> str:
    """The answer in quotes, or what it means under that rule."""
    if answer is None or answer == NO_MATCH:
        return "no answer"
    return _MEANINGS.get((rule or "").partition(":")[0], {}).get(answer) or quoted(answer, 80)


def target_text(manifest: Manifest, prompt: Prompt) -> str | None:
    """The prompt's right answers: a choice by its text, and a worked solution by its result."""
    settings = manifest.settings
    if settings.target is None:
        return None
    reading = row_answers if settings.rule in ("final", *TOOL_RULES) else row_targets
    try:
        choices, _, targets, rule = reading(settings, manifest.labels, prompt)
        return " or ".join(sorted(rule.right_answers(targets)) if rule and not choices else targets)
    except PromptError:  # The prompt has failed, and says why.
        return None


def as_written(answer: str, example: str | None) -> str:
    """The answer in the model's own letter case, if that is all in which the example differs."""
    written = (example or "").strip()
    return written if written.casefold() == answer.casefold() else answer
