"""What a run folder holds, before later results replace earlier ones."""

from kdps.store.parts import list_parts, read_table


def stored_indices(folder):
    return [index for path in list_parts(folder) for index in read_table(path)["index"].to_pylist()]
