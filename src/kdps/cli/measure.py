from typing import Unpack

from kdps.api import measuring
from kdps.cli.dry_run import DryRun, print_dry_run, required
from kdps.cli.options import ModelName, OutFolder, Prompts, Tokenizer, with_options
from kdps.cli.running import conclude, resumable
from kdps.settings.keywords import MeasureOptions
from kdps.settings.request import Request


@with_options("measure")
def measure(
    prompts: Prompts,
    model: ModelName,
    out: OutFolder = None,
    dry_run: DryRun = False,
    tokenizer: Tokenizer = None,
    **options: Unpack[MeasureOptions],
) -> None:
    """Find each prompt's two most likely responses, and the gap between them.

    Example: kdps measure prompts.txt --model HuggingFaceTB/SmolLM2-135M --max-new-tokens 4 --out runs/first
    """
    if dry_run:
        request = Request("measure", options)
        print_dry_run(request, prompts, model, tokenizer)
        return
    out = required(out)
    with resumable():
        conclude(measuring.measure(prompts, model, out=out, tokenizer=tokenizer, **options))
