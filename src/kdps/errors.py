"""The errors that a user can act on."""


class KdpsError(Exception):
    """Bad usage or input. The message names the cause and the remedy."""


class PromptError(KdpsError):
    """One prompt can't be measured. It becomes an `error` record, and the others go on."""


def first_line(error: BaseException) -> str:
    """The gist of another library's error, to quote in one of ours."""
    lines = str(error).strip().splitlines()
    return lines[0].rstrip(".") if lines else type(error).__name__
