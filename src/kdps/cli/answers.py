from typing import Unpack

from kdps.api import measuring
from kdps.cli.dry_run import DryRun, print_dry_run, required
from kdps.cli.options import ModelName, OutFolder, Prompts, Tokenizer, with_options
from kdps.cli.running import conclude, resumable
from kdps.settings.keywords import AnswersOptions
from kdps.settings.request import Request


@with_options("answers")
def answers(
    prompts: Prompts,
    model: ModelName,
    out: OutFolder = None,
    dry_run: DryRun = False,
    tokenizer: Tokenizer = None,
    **options: Unpack[AnswersOptions],
) -> None:
    """Find how likely each answer is, however it is worded, with proof where that is cheap.

    Example: kdps answers prompts.txt --model HuggingFaceTB/SmolLM2-135M --stop . --out runs/answers
    """
    if dry_run:
        request = Request("answers", options)
        print_dry_run(request, prompts, model, tokenizer)
        return
    out = required(out)
    with resumable():
        conclude(measuring.answers(prompts, model, out=out, tokenizer=tokenizer, **options))
