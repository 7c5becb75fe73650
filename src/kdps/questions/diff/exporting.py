"""The replies of all versions in a diff's folder, as one table."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import pyarrow as pa

from kdps.questions.opened import open_run
from kdps.store.export import Records
from kdps.store.manifest import MANIFEST


def is_diff(folder: Path) -> bool:
    return (folder / "first" / MANIFEST).is_file() and not (folder / MANIFEST).exists()


def replies_of_versions(folder: Path) -> Records:
    """Each record begins with its `version`, which is that one's folder in the diff."""
    runs = [folder / "first", *sorted(each.parent for each in folder.glob(f"rivals/*/{MANIFEST}"))]
    tables = {run.relative_to(folder).as_posix(): open_run(run).reply_records() for run in runs}

    def rows() -> Iterator[Mapping[str, object]]:
        for version, table in tables.items():
            yield from ({"version": version, **row} for row in table.rows())

    first = tables["first"]
    return Records(["version", *first.names], rows, first.schema.append(pa.field("version", pa.string())))
