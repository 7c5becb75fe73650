"""The files of the Berkeley Function Calling Leaderboard."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from kdps.errors import KdpsError

ANSWERS_FOLDER = "possible_answer"
ANSWERS = "ground_truth"
# It names types as Python and Java do, which servers refuse.
_TYPES = {
    "dict": "object", "hashmap": "object", "tuple": "array", "arraylist": "array", "float": "number",
    "double": "number", "long": "integer", "char": "string", "any": "string", "": "string",
}  # fmt: skip


def only_turn(place: str, turns: Sequence[Any], row: Mapping[str, object]) -> Any:
    """The messages of a question, which is a list of turns."""
    if len(turns) > 1 or "involved_classes" in row:
        raise KdpsError(
            f"{place}: has several turns or a simulated environment, for which tools would have to be run. "
            "Give a file of single turns, or write the earlier calls and their results into the messages."
        )
    return turns[0]


def as_json_schema(function: Mapping[str, Any]) -> Mapping[str, Any]:
    parameters = function.get("parameters")
    return {**function, "parameters": _typed(parameters)} if parameters else function


def _typed(schema: Any) -> Any:
    if not isinstance(schema, Mapping):
        return schema
    typed = dict(schema)
    if isinstance(schema.get("type"), str):
        typed["type"] = _TYPES.get(schema["type"].lower(), schema["type"].lower())
    if isinstance(schema.get("properties"), Mapping):
        typed["properties"] = {name: _typed(each) for name, each in schema["properties"].items()}
    if "items" in schema:
        typed["items"] = _typed(schema["items"])
    return typed


def with_answers(
    rows: Iterable[tuple[str, object]], answers: Iterable[tuple[str, object]]
) -> Iterator[tuple[str, object]]:
    """The rows, each with the right calls that have its id."""
    by_id = {str(each.get("id")): each.get(ANSWERS) for _, each in answers if isinstance(each, Mapping)}
    for place, row in rows:
        if isinstance(row, Mapping):
            row = {ANSWERS: by_id.get(str(row.get("id"))), **row}
        yield place, row
