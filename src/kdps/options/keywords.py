"""Gives a function the fields of an `Options` class as its keywords, which editors and mypy then know."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, cast

from kdps.options.base import O, Options

P = ParamSpec("P")
A = TypeVar("A")
B = TypeVar("B")
R = TypeVar("R")
Result_co = TypeVar("Result_co", covariant=True)
First_contra = TypeVar("First_contra", contravariant=True)
Second_contra = TypeVar("Second_contra", contravariant=True)


class Asking(Protocol[First_contra, Second_contra, P, Result_co]):
    def __call__(
        self, prompts: First_contra, model: Second_contra = ..., *_: P.args, **options: P.kwargs
    ) -> Result_co: ...


class Comparing(Protocol[First_contra, Second_contra, P, Result_co]):
    def __call__(
        self,
        prompts: First_contra = ...,
        model: Second_contra = ...,
        against: Any = ...,
        *_: P.args,
        **options: P.kwargs,
    ) -> Result_co: ...


class Writing(Protocol[First_contra, Second_contra, P, Result_co]):
    def __call__(
        self, runs: First_contra, /, out: Second_contra = ..., *_: P.args, **options: P.kwargs
    ) -> Result_co: ...


def asking(kind: Callable[P, O]) -> Callable[[Callable[[A, B, O], R]], Asking[A, B, P, R]]:
    """For a function of prompts, a model and the options."""
    return functools.partial(_with_keywords, kind)


def comparing(kind: Callable[P, O]) -> Callable[[Callable[[A, B, Any, O], R]], Comparing[A, B, P, R]]:
    """For a function of prompts, a model, its rivals and the options."""
    return functools.partial(_with_keywords, kind)


def writing(kind: Callable[P, O]) -> Callable[[Callable[[A, B, O], R]], Writing[A, B, P, R]]:
    """For a function of runs, a place to write to, which may be left out, and the options."""
    return functools.partial(_with_keywords, kind)


def taking(kind: Callable[P, O]) -> Callable[[Callable[[A, O], R]], Callable[Concatenate[A, P], R]]:
    """For a function of one argument and the options."""
    return functools.partial(_with_keywords, kind)


def options_of(function: object) -> type[Options]:
    """The class of a function that one of these has decorated."""
    return cast(type[Options], vars(function)["options"])


def _with_keywords(kind: Any, function: Callable[..., object]) -> Any:
    *leading, _ = inspect.signature(function).parameters.values()
    optional = ("out", *kind.optional_arguments)
    leading = [each.replace(default=None) if each.name in optional else each for each in leading]
    names = [each.name for each in leading]

    @functools.wraps(function)
    def with_keywords(*arguments: object, **keywords: object) -> object:
        named = {name: keywords.pop(name) for name in names if name in keywords}
        bound = inspect.Signature(leading).bind(*arguments, **named)
        bound.apply_defaults()
        return function(*bound.args, kind.from_keywords(keywords))

    keywords = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=option.field.default)
        for name, option in kind.offered().items()
    ]
    vars(with_keywords).update(options=kind, __signature__=inspect.Signature([*leading, *keywords]))
    return with_keywords
