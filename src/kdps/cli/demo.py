import shlex
import textwrap
from pathlib import Path
from typing import Annotated

import typer

from kdps.api import touring
from kdps.cli.commands import ModelName, writing_runs
from kdps.escaping import visible


def demo(
    out: Annotated[Path, typer.Option(help="The folder to write.")] = Path("runs/tour"),
    model: ModelName = "HuggingFaceTB/SmolLM2-135M",
) -> None:
    """Put a short quiz to a small model, and write one page with its answers, flips and a boundary.

    Example: kdps demo
    """
    with writing_runs({"out": out}):
        findings = touring.tour(model, out)
    for number, finding in enumerate(findings, 1):
        print(
            "", textwrap.fill(finding, 100, initial_indent=f"{number}. ", subsequent_indent="   "), sep="\n"
        )
    quiz, further = (
        visible(shlex.quote(str(path))) for path in (out / touring.QUIZ, out.parent / "chat-flips")
    )
    print(f"\nSee it all in a browser:\n  {(out / 'report.html').resolve().as_uri()}")
    print(
        "\nNext, see what makes a chat model lose a right answer. Then put your own questions in that file."
    )
    print(f"  kdps flip {quiz} --model HuggingFaceTB/SmolLM2-135M-Instruct \\")
    print(f"      --target answer --limit 4 --max-edits 1 --out {further}")
