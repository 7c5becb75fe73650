"""Real facts as questions with choices."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

RIVALS = 7


def facts_with_choices(files: Sequence[Path]) -> list[dict[str, Any]]:
    """Rows with a `prompt`, a list `answer` and a `relation`. Wrong choices are a relation's commonest answers."""
    rows = [json.loads(line) for file in files for line in file.read_text(encoding="utf-8").splitlines()]
    answers: dict[str, Counter[str]] = defaultdict(Counter)
    for row in rows:
        answers[row["relation"]][row["answer"][0]] += 1
    for row in rows:
        wrong = [text for text, _ in answers[row["relation"]].most_common() if text not in row["answer"]]
        row["choices"] = [row["answer"][0], *wrong[:RIVALS]]
        row["answer"] = row["answer"][0]
    return rows
