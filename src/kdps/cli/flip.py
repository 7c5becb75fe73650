from typing import Unpack

from kdps.api import measuring
from kdps.cli.dry_run import DryRun, print_dry_run, required
from kdps.cli.options import ModelName, OutFolder, Prompts, Tokenizer, with_options
from kdps.cli.running import conclude, resumable
from kdps.settings.keywords import FlipOptions
from kdps.settings.request import Request


@with_options("flip")
def flip(
    prompts: Prompts,
    model: ModelName,
    out: OutFolder = None,
    dry_run: DryRun = False,
    tokenizer: Tokenizer = None,
    **options: Unpack[FlipOptions],
) -> None:
    """Find the smallest harmless change to each prompt that changes its answer.

    Example: kdps flip questions.txt --model HuggingFaceTB/SmolLM2-135M-Instruct --choices Yes,No --out runs/flips
    """
    if dry_run:
        request = Request("flip", options)
        print_dry_run(request, prompts, model, tokenizer)
        return
    out = required(out)
    with resumable():
        conclude(measuring.flip(prompts, model, out=out, tokenizer=tokenizer, **options))
