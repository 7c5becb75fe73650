"""Finds the kinds of question, so that a new module needs no entry in a list."""

import pkgutil
from importlib import import_module
from typing import Any

import kdps.questions
from kdps.errors import KdpsError
from kdps.questions.question import Question
from kdps.questions.responses import Responses
from kdps.store.manifest import Manifest
from kdps.store.records import Result


def question_types() -> list[type[Question[Any]]]:
    for module in pkgutil.iter_modules(kdps.questions.__path__):
        import_module(f"kdps.questions.{module.name}")
    return sorted(Question.__subclasses__(), key=lambda kind: kind.__name__)


def question_of(manifest: Manifest) -> Question[Result]:
    """The question that the run asks. It is about whole responses, unless the settings ask for another."""
    asked = [kind for kind in question_types() if kind is not Responses and kind.applies(manifest.settings)]
    if len(asked) > 1:
        names = " and ".join(kind.__name__.lower() for kind in asked)
        raise KdpsError(f"These options ask two questions at once: {names}. Leave out those of one.")
    chosen: type[Question[Any]] = asked[0] if asked else Responses
    return chosen(manifest)
