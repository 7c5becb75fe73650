"""What a run of very many prompts costs Ray's driver, and those who read it. The model is a toy."""

import tempfile
from pathlib import Path

import typer
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

import kdps
from benchmarks.watching import watch

WORDS = 1000


def main(prompts: int = 1_000_000, workers: int = 2) -> None:
    """Print a Markdown table, for a tenth of the prompts and then for all. Run nothing else meanwhile."""
    print("| Command | Prompts | Seconds | Own processor seconds | Peak GB |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        _save_toy(model := Path(name, "model"))
        for count in prompts // 10, prompts:
            file, run = Path(name, "prompts.txt"), Path(name, str(count))
            file.write_text("\n".join(f"{n:011_}".replace("_", " ") for n in range(count)))
            flags = ("--model", model, "--max-new-tokens", 1, "--workers", workers, "--out", run)
            for command in ("measure", file, *flags), ("show", run), ("export", run):
                usage = watch("-m", "kdps", *command)
                figures = f"{usage.seconds:.0f} | {usage.processor_seconds:.0f} | {usage.gigabytes:.2f}"
                print(f"| {command[0]} | {count:,} | {figures} |", flush=True)
            if len(kdps.load(run)) != count:
                raise SystemExit("The run lacks prompts.")


def _save_toy(folder: Path) -> None:
    """Its words are the groups of three digits, so that a prompt has few tokens."""
    vocabulary = {f"{n:03}": n for n in range(WORDS)} | {"<unk>": WORDS}
    core = Tokenizer(models.WordLevel(vocabulary, "<unk>"))
    core.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    PreTrainedTokenizerFast(tokenizer_object=core).save_pretrained(folder)
    shape = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    LlamaForCausalLM(LlamaConfig(vocab_size=len(vocabulary), **shape)).save_pretrained(folder)


if __name__ == "__main__":
    typer.run(main)
