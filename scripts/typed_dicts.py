"""Writes the TypedDicts that editors and type checkers read: each function's keywords, and a run's record.

A type checker can't run the declarations that they come from, so `make types` turns them into source.
"""

import json
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from types import NoneType, UnionType
from typing import Literal, Union, get_args, get_origin, get_type_hints, is_typeddict

import kdps
from kdps.questions.registry import question_types
from kdps.settings.options import Command, Option
from kdps.settings.request import options_of
from kdps.store.records import Result
from kdps.theory.strata import Stratum

SOURCE = Path(kdps.__file__).parent
NOTICE = "`make types` writes this file from"


def keywords_source() -> str:
    imports: set[str] = set()
    classes = []
    for command in get_args(Command):
        hints = {name: _accepted(declared) for name, declared in options_of(command).items()}
        hints |= {each.formerly: hints[name] for name, each in options_of(command).items() if each.formerly}
        classes.append(
            _typed_dict(f"{command.title()}Options", f"The keywords of `kdps.{command}`.", hints, imports)
        )
    return _module(f"The keywords of the public functions. {NOTICE} the declared options.", imports, classes)


def record_source() -> str:
    hints = {
        "prompt": str,
        **get_type_hints(Result),
        "stratum": Stratum | None,
        "x": float | None,
        "y": float | None,
    }
    for question in question_types():
        hints |= get_type_hints(question.result_type)
        if is_typeddict(derived := get_type_hints(question.derived)["return"]):
            hints |= get_type_hints(derived)
    del hints["edition"]
    imports: set[str] = set()
    about = "One prompt's exported columns. It also has the input's own, which `get` reads."
    return _module(
        f"A run's record. {NOTICE} the questions' results.",
        imports,
        [_typed_dict("Record", about, hints, imports)],
    )


def generated() -> dict[Path, str]:
    return {
        SOURCE / "settings" / "keywords.py": keywords_source(),
        SOURCE / "analysis" / "records" / "record.py": record_source(),
    }


def _accepted(declared: Option) -> object:
    """The type that the keyword takes, which is wider than the stored one if the option has a parser."""
    first = declared.load or declared.parse
    return get_type_hints(first)["value"] if first else declared.type


def _typed_dict(name: str, about: str, hints: Mapping[str, object], imports: set[str]) -> str:
    lines = [f"    {key}: {_annotation(hint, imports)}" for key, hint in hints.items()]
    return "\n".join([f"class {name}(TypedDict, total=False):", f'    """{about}"""', "", *lines])


def _annotation(hint: object, imports: set[str]) -> str:
    """The hint as source. The imports that it needs are added."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        return " | ".join(_annotation(each, imports) for each in arguments)
    if isinstance(hint, list):  # A callable's arguments.
        return f"[{', '.join(_annotation(each, imports) for each in hint)}]"
    if origin is Literal:
        imports.add("from typing import Literal")
        return f"Literal{json.dumps(arguments)}"
    if origin is not None:
        return (
            f"{_annotation(origin, imports)}[{', '.join(_annotation(each, imports) for each in arguments)}]"
        )
    if not isinstance(hint, type):
        raise TypeError(f"{hint!r} can't be written as an annotation.")
    if hint.__module__ != "builtins":
        imports.add(f"from {hint.__module__} import {hint.__name__}")
    return "None" if hint is NoneType else hint.__name__


def _module(about: str, imports: set[str], classes: list[str]) -> str:
    """The source, in the project's format."""
    source = "\n".join([f'"""{about}"""', "", "from typing import TypedDict", *sorted(imports), *classes, ""])
    for step in ["check", "--select", "I", "--fix", "--quiet"], ["format"]:
        command = [sys.executable, "-m", "ruff", *step, "--stdin-filename", str(SOURCE / "generated.py")]
        source = subprocess.run(
            command, input=source, capture_output=True, encoding="utf-8", check=True
        ).stdout
    return source


if __name__ == "__main__":
    for path, source in generated().items():
        path.write_text(source, encoding="utf-8")
