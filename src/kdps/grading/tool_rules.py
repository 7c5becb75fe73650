"""The rules `tool` and `tool-call`, and their targets."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from kdps.cells import lookup, structured
from kdps.errors import PromptError
from kdps.escaping import quoted, visible
from kdps.grading.allowed_values import are_allowed, lists_options, usual
from kdps.grading.argument_types import parameters_of, part_of, with_types
from kdps.grading.folding import plain
from kdps.grading.interface import Rule
from kdps.grading.targets import open_answers
from kdps.grading.tool_calls import (
    ARGUMENTS,
    NO_CALL,
    Call,
    call_in,
    calls_in,
    first_name,
    has_first_name,
)
from kdps.options.parsing import Tool, function_of


class _Wanted(NamedTuple):
    """A right call. With `has_options`, as in BFCL, each argument lists its allowed values. None allows any."""

    name: str
    arguments: Mapping[str, Any] | None
    has_options: bool = False

    def allows(self, call: Call, tools: Sequence[Tool]) -> bool:
        if call.name != self.name or self.arguments is None:
            return call.name == self.name
        if self.has_options:
            return are_allowed(call.arguments, self.arguments, parameters_of(call.name, tools) or {})
        return _written(call.arguments) == _written(self.arguments)

    def __str__(self) -> str:
        if self.arguments is None:
            return self.name
        return _call_text(self.name, usual(self.arguments) if self.has_options else self.arguments)


def tool_targets(rule: str, cell: object) -> list[str]:
    """The right answers in a cell. Each is a name, or for `tool-call` it may be a JSON list of calls."""
    value = structured(cell)
    if isinstance(value, Mapping) and ("role" in value or "tool_calls" in value):
        value = value.get("tool_calls") or []
    if isinstance(value, str) and value.rstrip().endswith(")"):  # As kdps itself prints calls.
        calls = calls_in(f"[{value.replace('); ', '), ')}]")
        value = [call._asdict() for call in calls] if calls else value
    listed = [value] if isinstance(value, Mapping) else value
    if not isinstance(listed, list | tuple) or not all(isinstance(each, Mapping) for each in listed):
        if isinstance(listed, str) and listed.lstrip().startswith(("{", "[")):
            raise PromptError(f"The target {listed[:60]!r} is not valid JSON. Mend it.")
        return [NO_CALL if name.casefold() == NO_CALL else name for name in open_answers(cell)]
    names = list(dict.fromkeys(_wanted(each).name for each in listed)) or [NO_CALL]
    return names if rule == "tool" or not listed else [json.dumps(listed, ensure_ascii=False, default=str)]


def rule_for_tools(cell: object, tools: Sequence[Tool]) -> str | None:
    """The rule that suits the target, if it is about calls."""
    with suppress(PromptError):
        targets = tool_targets("tool-call", cell)
        if any(call.arguments is not None for target in targets for call in _wanted_in(target)):
            return "tool-call"
        if {NO_CALL, *(function_of(tool)["name"] for tool in tools)} >= set(tool_targets("tool", cell)):
            return "tool"
    return None


def doubt_about(cell: object, tools: Sequence[Tool]) -> str | None:
    """Why no call of these tools is likely to meet the target, if that shows."""
    functions = {function["name"]: function for function in map(function_of, tools)}
    for wanted in (each for target in tool_targets("tool-call", cell) for each in _wanted_in(target)):
        if wanted.name not in (*functions, NO_CALL):
            return f"names {quoted(wanted.name, 40)}, which is none of its tools"
        for name, value in {} if wanted.has_options or not wanted.arguments else wanted.arguments.items():
            known = lookup(functions.get(wanted.name, {}), "parameters.properties")
            if isinstance(known, Mapping) and name not in known:
                return f"has the argument {quoted(name, 40)}, which its tool lacks"
            kind = part_of(functions.get(wanted.name, {}), "parameters", "properties", name).get("type")
            if kind in ("string", "integer", "number", "boolean") and (kind == "string") != isinstance(
                value, str
            ):
                return f"gives {quoted(name, 40)} as {visible(_written(value), 40)}, but its type is {kind}"
    return None


def tool_rule() -> Rule:
    return Rule(first_name, has_first_name, of_target=str, reads_calls=True)


def tool_call_rule(targets: Sequence[str], tools: Sequence[Tool]) -> Rule:
    """All the ways to be right that one target allows are one answer."""
    right = list(map(_wanted_in, targets))
    right_answers = set(map(_joined, right))

    def answer(text: str) -> str | None:
        calls = calls_in(text)
        if not calls:
            return None if calls is None else NO_CALL
        calls = [with_types(call, tools) for call in calls]
        for wanted in right:
            if _pair_up(calls, wanted, tools):
                return _joined(wanted)
        written = _joined([_Wanted(*call) for call in calls])
        if written in right_answers:  # BFCL tells apart what is written alike, such as 5 and 5.0.
            return "; ".join(sorted(map(_exactly, calls)))
        return written

    return Rule(answer, of_target=lambda target: _joined(_wanted_in(target)), reads_calls=True)


def _wanted_in(target: str) -> list[_Wanted]:
    return list(map(_wanted, json.loads(target))) if target.startswith("[{") else [_Wanted(target, None)]


def _wanted(value: Mapping[str, Any]) -> _Wanted:
    with suppress(ValueError):
        call, function = call_in(value), value.get("function", value)
        if function.keys() <= {"name", "id", "type", "index", *ARGUMENTS}:
            return _Wanted(call.name, None if function.keys().isdisjoint(ARGUMENTS) else call.arguments)
    name, options = next(iter(value.items()), ("", None))
    if len(value) == 1 and lists_options(options):
        return _Wanted(name, options, has_options=True)
    raise PromptError(
        f"The target {str(value)[:60]} is no call. Give a tool's name, {NO_CALL}, or an object with name and arguments."
    )


def _pair_up(calls: Sequence[Call], wanted: Sequence[_Wanted], tools: Sequence[Tool]) -> bool:
    """Whether each call can be one of those wanted, in any order, with none left over."""
    holders: dict[int, Call] = {}

    def placed(call: Call, tried: set[int]) -> bool:
        for at, each in enumerate(wanted):
            if at not in tried and each.allows(call, tools):
                tried.add(at)
                if at not in holders or placed(holders[at], tried):
                    holders[at] = call
                    return True
        return False

    return len(calls) == len(wanted) and all(placed(call, set()) for call in calls)


def _joined(calls: Sequence[_Wanted]) -> str:
    return "; ".join(sorted(map(str, calls)))


def _exactly(call: Call) -> str:
    return f"{call.name}({json.dumps(call.arguments, ensure_ascii=False, default=str)})"


def _call_text(name: str, arguments: Mapping[str, Any]) -> str:
    return f"{name}({', '.join(f'{key}={_written(arguments[key])}' for key in sorted(arguments))})"


def _written(value: Any) -> str:
    """The value whatever its order of keys and its typography, and 2.0 as 2."""
    if isinstance(value, Mapping):
        return f"{{{', '.join(sorted(f'{_written(key)}: {_written(each)}' for key, each in value.items()))}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_written, value))}]"
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return json.dumps(plain(value) if isinstance(value, str) else value, ensure_ascii=False, default=str)
