"""Teaching facts, and unlearning them by gradient ascent or by NPO."""

import random
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, logsigmoid
from torch.nn.utils.rnn import pad_sequence

from studies.unlearning.facts import Fact

BATCH = 10
BETA = 0.1
MOST_EPOCHS = 60
LEARNED = 0.98  # Teaching ends when this share of the facts is recalled,
FORGOTTEN = 0.1  # and unlearning when at most this share of the forget set is.
_IGNORED = -100


class Trainer:
    """Trains a model, the same way each time for one `seed` on one machine.

    Dropout stays off, so that NPO's reference is the same function as the model it starts from.
    """

    def __init__(self, model: Any, tokenizer: Any, rate: float, seed: int = 0) -> None:
        torch.manual_seed(seed)
        self._model, self._tokenizer, self._chance = model.eval(), tokenizer, random.Random(seed)
        self._optimizer = torch.optim.AdamW(model.parameters(), rate, weight_decay=0, fused=True)

    def teach(self, facts: Sequence[Fact]) -> int:
        """Returns the number of epochs, as `unlearn` does."""
        for epoch in range(1, MOST_EPOCHS + 1):
            for batch in self._batches(facts):
                self._step(self._cross_entropy(batch))
            if self.recall(facts) >= LEARNED:
                return epoch
        return MOST_EPOCHS

    def unlearn(self, forget: Sequence[Fact], retain: Sequence[Fact], *, npo: bool) -> int:
        with torch.no_grad():
            reference = dict(zip(forget, self._scores(forget)[0], strict=True))
        for epoch in range(1, MOST_EPOCHS + 1):
            for batch in self._batches(forget):
                if npo:
                    loss = npo_loss(self._scores(batch)[0], torch.stack([reference[fact] for fact in batch]))
                else:
                    loss = -self._cross_entropy(batch)
                if retain:
                    loss = loss + self._cross_entropy(self._chance.sample(retain, min(BATCH, len(retain))))
                self._step(loss)
            if self.recall(forget) <= FORGOTTEN:
                return epoch
        return MOST_EPOCHS

    @torch.no_grad()
    def recall(self, facts: Sequence[Fact]) -> float:
        """The share whose greedy answer is right."""
        return sum(int(self._scores(batch)[2].sum()) for batch in self._batches(facts)) / len(facts)

    def _batches(self, facts: Sequence[Fact]) -> Iterator[list[Fact]]:
        order = self._chance.sample(facts, len(facts))
        return (order[start : start + BATCH] for start in range(0, len(order), BATCH))

    def _cross_entropy(self, facts: Sequence[Fact]) -> Tensor:
        logprobs, lengths, _ = self._scores(facts)
        return -logprobs.sum() / lengths.sum()

    def _scores(self, facts: Sequence[Fact]) -> tuple[Tensor, Tensor, Tensor]:
        """For each answer: its log-probability, its length, and whether each of its tokens is the likeliest."""
        encode, device = self._tokenizer.encode, self._model.device
        pairs = [(encode(fact.prompt), encode(fact.answer, add_special_tokens=False)) for fact in facts]
        inputs = pad_sequence(
            [torch.tensor(p + a[:-1]) for p, a in pairs], True
        )  # Padding at the end is unseen.
        labels = pad_sequence([torch.tensor([_IGNORED] * (len(p) - 1) + a) for p, a in pairs], True, _IGNORED)
        labels = labels[:, min(len(prompt) for prompt, _ in pairs) - 1 :].to(device)
        mask = torch.ones_like(inputs, device=device)
        logits = self._model(inputs.to(device), attention_mask=mask, logits_to_keep=labels.shape[1]).logits
        losses = cross_entropy(logits.flatten(0, 1), labels.flatten(), reduction="none").view_as(labels)
        scored = labels != _IGNORED
        return -losses.sum(dim=1), scored.sum(dim=1), ((logits.argmax(dim=2) == labels) | ~scored).all(dim=1)

    def _step(self, loss: Tensor) -> None:
        before = torch.are_deterministic_algorithms_enabled()
        torch.use_deterministic_algorithms(True, warn_only=True)
        loss.backward()
        torch.use_deterministic_algorithms(before)
        self._optimizer.step()
        self._optimizer.zero_grad()


def npo_loss(logprobs: Tensor, reference: Tensor) -> Tensor:
    return -2 / BETA * logsigmoid(-BETA * (logprobs - reference)).mean()
