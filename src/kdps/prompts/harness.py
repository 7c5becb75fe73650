"""The `samples_*.jsonl` that lm-evaluation-harness logs, whose prompts are already rendered."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeGuard

from kdps.cells import lookup
from kdps.errors import Notify
from kdps.store.records import Prompt


def is_sample(row: object) -> TypeGuard[Mapping[str, Any]]:
    if not isinstance(row, Mapping) or "doc_id" not in row:
        return False
    return lookup(row, "arguments.gen_args_0.arg_0") is not None


def without_other_filters(rows: Iterable[tuple[str, object]]) -> Iterator[tuple[str, object]]:
    """Keep one row for each document. A harness log has a line for each of the task's filters."""
    first: dict[str, object] = {}
    for place, row in rows:
        if not is_sample(row) or row.get("filter") == first.setdefault("filter", row.get("filter")):
            yield place, row


def sample_prompt(row: Mapping[str, Any]) -> Prompt:
    """The sample's context, with its `choices` or stop strings `until`, `target` and document."""
    arguments = row["arguments"]
    # The target refers to their numbers, and a tool may have reordered the keys.
    in_order = (arguments[name] for name in sorted(arguments, key=lambda name: (len(name), name)))
    requests = [(each["arg_0"], each.get("arg_1")) for each in in_order]
    context, given = requests[0]
    columns = {"harness": True, "doc_id": row["doc_id"], "doc": row.get("doc"), "target": row.get("target")}
    if isinstance(given, Mapping):
        until = given.get("until") or []
        columns["until"] = [until] if isinstance(until, str) else until
    elif len(requests) > 1:
        # A task that uses mutual information also logs each choice without its context, last.
        columns["choices"] = [{"text": text, "context": before} for before, text in requests if before]
        if len({text for _, text in requests}) == 1:  # The target is then just the common ending.
            del columns["target"]
    return Prompt(context, None, columns)


def implied_options(first: Prompt, notify: Notify) -> dict[str, object]:
    """The options that measure a harness log as the harness did. Empty for other files."""
    if first.columns.get("harness") is not True:
        return {}
    options: dict[str, object] = {"chat": False}
    options |= {name: name for name in ("choices", "target") if name in first.columns}
    if "until" in first.columns:
        options["stop"] = first.columns["until"]
    listed = ", ".join(f"{name}={value!r}" for name, value in options.items())
    notify(f"This is a log of lm-evaluation-harness. Unless you give others, its options are {listed}.")
    return options
