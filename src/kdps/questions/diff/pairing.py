"""Which prompt of a rival goes with which of the first version's."""

from dataclasses import replace

from kdps.errors import KdpsError
from kdps.escaping import counted, out_of
from kdps.questions.diff.versions import Version
from kdps.questions.stored_run import StoredRun
from kdps.report.comparing import LEAST_READ
from kdps.sources.log import Log
from kdps.store.prompt_table import PromptTable


def shares_prompts(rows: PromptTable, first: PromptTable) -> bool:
    wanted = {row.identity() for row in first}
    return len(wanted & {row.identity() for row in rows}) >= LEAST_READ * len(wanted)


def check_rows_line_up(rows: PromptTable, first: PromptTable, name: str) -> None:
    """Where a log repeats its prompts, each must stand beside the same one of the first version's."""
    pairs = {(own.identity(), other.identity()) for own, other in zip(rows, first, strict=True)}
    if any(len(set(side)) < len(pairs) for side in zip(*pairs, strict=True)):
        raise KdpsError(
            f"The prompts of {name} differ from the first version's, so they are paired by row, but the two repeat "
            "their prompts in other rows. Sort both files in the same way."
        )


def on_shared_prompts(versions: list[Version]) -> list[Version]:
    """A log's rows with one prompt become one, and a prompt to which the first version has no replies is left out.

    One that a rival lacks stays, and fails.
    """
    first = versions[0]
    kept = list(range(len(first.rows)))
    if any(isinstance(each.spec.model, Log) for each in versions):
        rows = zip(*(each.rows for each in versions), strict=True)
        keys = [tuple(row.identity(first.spec.settings.columns) for row in own) for own in rows]
        kept = sorted({key: at for at, key in reversed(list(enumerate(keys)))}.values())
    for version in versions:
        model = version.spec.model
        if not isinstance(model, StoredRun):
            continue
        shared = [at for at, row in zip(kept, version.rows.take(kept), strict=True) if model.has(row)]
        if len(shared) < LEAST_READ * len(kept):
            raise KdpsError(
                f"The versions share too few prompts: {version.name} has replies to {out_of(len(shared), len(kept))}. "
                "Prompts are paired by their exact text, so give those that it was run on, with the same --template."
            )
        if version is first and len(shared) < len(kept):
            note = f"{first.name} has no replies to {out_of(len(kept) - len(shared), len(kept))}, which are left out."
            versions = [replace(first, notes=[note]), *versions[1:]]
            kept = shared
    if len(kept) == len(first.rows):
        return versions
    return [replace(each, rows=PromptTable.of(each.rows.take(kept))) for each in versions]


def paired_by_row(own: PromptTable, first: PromptTable, name: str) -> PromptTable:
    """A rival's rows. Each gets what it lacks, such as the target or the tools, from the first version's."""
    if len(own) != len(first):
        raise KdpsError(
            f"{name} has {counted(len(own), 'prompt')} and the first version {len(first):,}, but they are paired "
            "by row. Give the same rows in the same order."
        )
    pairs = zip(own, first, strict=True)
    return PromptTable.of(
        replace(row, columns={**other.columns, **row.columns}, request=other.request | row.request)
        for row, other in pairs
    )
