from typing import Unpack

from kdps.api import measuring
from kdps.cli.dry_run import DryRun, print_dry_run, required
from kdps.cli.options import ModelName, OutFolder, Prompts, Tokenizer, with_options
from kdps.cli.running import conclude, resumable
from kdps.settings.keywords import TraceOptions
from kdps.settings.request import Request


@with_options("trace")
def trace(
    prompts: Prompts,
    model: ModelName,
    out: OutFolder = None,
    dry_run: DryRun = False,
    tokenizer: Tokenizer = None,
    **options: Unpack[TraceOptions],
) -> None:
    """Follow a long response token by token, and find where it is nearest to changing.

    Example: kdps trace demo --limit 5 --model HuggingFaceTB/SmolLM2-135M-Instruct --out runs/trace
    """
    if dry_run:
        request = Request("trace", options)
        print_dry_run(request, prompts, model, tokenizer)
        return
    out = required(out)
    with resumable():
        conclude(measuring.trace(prompts, model, out=out, tokenizer=tokenizer, **options))
