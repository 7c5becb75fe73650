"""How the runs in promises/format-1-later were made, by the release that added these kinds to format 1."""

import kdps
from tiny import TEMPLATE, tiny_model, tiny_tokenizer

ROWS = [
    {"prompt": "the cat", "answer": "yes", "options": ["yes", "no"]},
    {"prompt": "Is 7 a hat?", "answer": "no", "options": ["no", "the other", "yes"]},
    {"prompt": "猫, =1+1\n", "answer": "yes", "options": ["yes", "no"]},
]
LISTED = {"template": "{prompt}\n{choices:labelled}", "choices": "options", "target": "answer"}
ODDS = {"width": 0.3, "max_new_tokens": 2}

# Each run's function, whether its model has a chat template, and its options.
RUNS = {
    "answers": (kdps.answers, False, {**ODDS, "target": "answer", "threshold": 0.5}),
    "answers-chat": (kdps.answers, True, {**ODDS, "target": "answer"}),
    "answers-choices": (kdps.answers, True, {"choices": "options", "target": "answer"}),
    "answers-listed": (kdps.answers, False, LISTED),
    "answers-contains": (kdps.answers, False, {**ODDS, "answer": "contains:e"}),
    "flip": (kdps.flip, False, {"max_new_tokens": 2, "max_tries": 8, "target": "answer"}),
    "flip-listed": (kdps.flip, True, {**LISTED, "max_tries": 8}),
    "trace-answer": (kdps.trace, True, {"max_new_tokens": 4, "answer": "normalized", "target": "answer"}),
    "thinking": (kdps.measure, True, {"max_new_tokens": 1, "thinking": "greedy", "max_thought_tokens": 3}),
}


def model_and_tokenizer(chat, thinks=False):
    template = TEMPLATE.replace("assistant:", "assistant:<think>") if thinks else TEMPLATE
    return tiny_model(), tiny_tokenizer(template if chat else None)


def measure(name, out):
    function, chat, options = RUNS[name]
    model, tokenizer = model_and_tokenizer(chat, thinks="thinking" in options)
    return function(ROWS, model, tokenizer=tokenizer, out=out, progress=False, **options)
