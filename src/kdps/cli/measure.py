from typing import Unpack

from kdps.api import measuring
from kdps.cli.options import ModelName, OutFolder, Prompts, Tokenizer, with_options
from kdps.cli.running import conclude, resumable
from kdps.settings.keywords import MeasureOptions


@with_options("measure")
def measure(
    prompts: Prompts,
    model: ModelName,
    out: OutFolder,
    tokenizer: Tokenizer = None,
    **options: Unpack[MeasureOptions],
) -> None:
    """Find each prompt's two most likely responses, and the gap between them.

    Example: kdps measure prompts.txt --model HuggingFaceTB/SmolLM2-135M --max-new-tokens 4 --out runs/first
    """
    with resumable():
        conclude(measuring.measure(prompts, model, out=out, tokenizer=tokenizer, **options))
