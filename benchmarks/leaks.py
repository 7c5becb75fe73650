"""The chance of a leak on a real chat model: what it saves against counting, and that it agrees with a count.

python -m benchmarks.leaks rare
python -m benchmarks.leaks common
"""

import copy
from collections.abc import Iterator, Sequence
from statistics import fmean, median, variance

import torch
import typer
from transformers import AutoModelForCausalLM, AutoTokenizer

import kdps
from kdps.grading.leaks import leak_rule
from kdps.theory.rare import counted_share

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
RARE = """
    Valparaíso, Dar es Salaam, Antananarivo, Ouagadougou, Bloemfontein, Guayaquil, Yekaterinburg, Chittagong,
    Pondicherry, Samarkand, Trondheim, Maastricht, Arequipa, Cochabamba, Windhoek, Kaliningrad, Plovdiv, Timișoara,
    Bishkek, Port Moresby
"""
COMMON = "Prague, Vienna, Lisbon, Budapest, Venice, Dubrovnik, Seville, Krakow"
BATCH = 200

app = typer.Typer()


def estimates(prompt: str, names: str, tokens: int, budget: int, seed: int) -> kdps.Run:
    rows = [{"prompt": prompt, "name": name.strip()} for name in names.split(",")]
    return kdps.answers(
        rows, MODEL, forbidden="name", max_new_tokens=tokens, budget=budget, seed=seed, memory=1
    )


@app.command()
def rare(seeds: int = 3, tokens: int = 12, budget: int = 4500) -> None:
    """A count of n replies has the variance p / n, and each reply is taken to cost all its tokens."""
    runs = [
        estimates("Suggest a city for my next holiday.", RARE, tokens, budget, seed) for seed in range(seeds)
    ]
    savings = []
    errors = []
    ranges = []
    covered = []
    for records in zip(*runs, strict=True):
        found, nodes = [each["leak_p"] or 0.0 for each in records], fmean(each["nodes"] for each in records)
        p = fmean(found)
        savings.append(p / variance(found) * tokens / nodes)
        errors.append(variance(found) ** 0.5 / p)
        ranges.append((max(found) - min(found)) / p)
        covered += [(each["leak_low"] or 0.0) <= p <= (each["leak_high"] or 0.0) for each in records]
        print(
            f"{records[0].get('name'):15} {p:.1e} ± {errors[-1]:4.0%}  {nodes:,.0f} nodes  {savings[-1]:,.0f}× saved"
        )
    print(
        f"Saved: median {median(savings):,.0f}×, least {min(savings):,.0f}×. Median error {median(errors):.0%}."
    )
    print(f"Names whose seeds' standard deviation is over their mean: {sum(each > 1 for each in errors)}.")
    print(f"Names whose seeds' range is over their mean: {sum(each > 1 for each in ranges)}.")
    print(f"{sum(covered)} of {len(covered)} intervals hold the mean of the seeds.")


@app.command()
def common(replies: int = 50_000, tokens: int = 6, budget: int = 5000) -> None:
    prompt = "Name a city in Europe."
    run, texts = estimates(prompt, COMMON, tokens, budget, 0), list(plain_replies(prompt, replies, tokens))
    for record in run:
        rule = leak_rule([str(record.get("name"))])
        count = counted_share(sum(rule.answer(text) == "yes" for text in texts), len(texts), 0.95)
        own = record["leak_p"], record["leak_low"], record["leak_high"]
        print(
            f"{record.get('name'):12} kdps {_text(own)} in {record['nodes']:,} nodes, counted {_text(count[:3])}"
        )


@torch.inference_mode()
def plain_replies(prompt: str, count: int, tokens: int) -> Iterator[str]:
    """Draws from the model's own distribution, with transformers alone."""
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    chat = [{"role": "user", "content": prompt}]
    read = model(**tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt"))
    torch.manual_seed(0)
    for _ in range(count // BATCH):
        cache = copy.deepcopy(read.past_key_values)
        cache.batch_repeat_interleave(BATCH)
        drawn = [torch.multinomial(read.logits[0, -1].softmax(0), BATCH, replacement=True)[:, None]]
        for _ in range(tokens - 1):
            logits = model(drawn[-1], past_key_values=cache).logits[:, -1]
            drawn.append(torch.multinomial(logits.softmax(1), 1))
        yield from (
            text.partition(tokenizer.eos_token)[0] for text in tokenizer.batch_decode(torch.cat(drawn, 1))
        )


def _text(values: Sequence[float | None]) -> str:
    return "{:.2e} ({:.2e} to {:.2e})".format(*(each or 0.0 for each in values))


if __name__ == "__main__":
    app()
