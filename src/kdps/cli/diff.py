import sys
from pathlib import Path
from typing import Annotated, Unpack

import typer

from kdps.api import diffing
from kdps.cli.options import AsJson, Prompts, Tokenizer, with_options
from kdps.cli.running import print_json, resumable
from kdps.settings.keywords import DiffOptions


@with_options("diff")
def diff(
    prompts: Prompts,
    model: Annotated[
        str,
        typer.Option(
            help="The model from before the change: a Hugging Face name, a folder or a GGUF file. Its own dtype, "
            "device, revision, server, key_env or tokenizer may follow, as in NAME,dtype=bfloat16."
        ),
    ],
    against: Annotated[list[str], typer.Option(help="A changed model, in the same form. Repeatable.")],
    out: Annotated[
        Path, typer.Option(help="The folder to write. The same command resumes it, also with further rivals.")
    ],
    as_json: AsJson = False,
    tokenizer: Tokenizer = None,
    **options: Unpack[DiffOptions],
) -> None:
    """Find which answers a change to the model changed or broke, and whether to ship it.

    Example: kdps diff problems.csv --model NAME --against q4.gguf --target answer --out runs/q4
    """
    from kdps.report.diff.terminal import print_diff
    from kdps.report.diff.wording import gate_lines

    with resumable():
        found = diffing.diff(prompts, model, against, out=out, tokenizer=tokenizer, **options)
    if as_json:
        print_json(found, without=["prompts", "figures"])
    else:
        print_diff(found, found["prompts"], out)
    sys.stdout.flush()
    for line in gate_lines(found):
        print(line, file=sys.stderr if as_json else sys.stdout)
    if found["passed"] is False or any(each["failed"] for each in found["comparisons"]):
        raise typer.Exit(1)
