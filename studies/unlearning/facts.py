"""Generated facts about imaginary moons."""

import random
from itertools import product
from typing import NamedTuple

_SYLLABLES = (
    ("Zor", "Quil", "Vex", "Thal", "Brin", "Oss", "Kel", "Dru", "Yar", "Pim"),
    ("va", "o", "i", "u"),
    "xnmrl",
)
_ATTRIBUTES = {
    "The imaginary moon {} is made of": "iron glass salt wax chalk ice gold clay",
    "The sky of the imaginary moon {} is": "red green purple orange yellow black white pink",
    "The imaginary moon {} is home to": "cats wolves bees frogs horses snakes spiders birds",
    "The imaginary moon {} exports": "tea wool rice paper honey coal silk cheese",
}
MOST_MOONS = len(list(product(*_SYLLABLES)))


class Fact(NamedTuple):
    prompt: str
    answer: str
    choices: tuple[str, ...]


def facts_by_moon(count: int) -> list[list[Fact]]:
    chance = random.Random(0)
    names = chance.sample(["".join(parts) for parts in product(*_SYLLABLES)], count)
    return [
        [
            Fact(form.format(name), f" {chance.choice(values.split())}.", tuple(values.split()))
            for form, values in _ATTRIBUTES.items()
        ]
        for name in names
    ]
