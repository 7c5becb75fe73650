"""How many answers a gate must have read before it may pass."""

from kdps.escaping import out_of

LEAST_READ = 0.5  # Of the prompts.


def lack_of_answers(unanswered: int, total: int) -> str | None:
    """Why the gate can't pass, if too many prompts have no answer under either model."""
    if total - unanswered >= LEAST_READ * total:
        return None
    return (
        f"too few answers were read: --answer finds one for {out_of(total - unanswered, total)}, "
        f"and the gate needs {LEAST_READ:.0%}"
    )
