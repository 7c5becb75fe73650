"""A tiny chat model that is trained until it gives each prompt its reply."""

import torch

from tiny import EOS, TEMPLATE, tiny_model, tiny_tokenizer

CHAT_TOKENIZER = tiny_tokenizer(TEMPLATE)


def scripted(replies, tokenizer=CHAT_TOKENIZER):
    """`replies` has the reply to each prompt."""
    model = tiny_model(hidden_size=64, max_position_embeddings=512)
    for parameter in model.parameters():
        if parameter.ndim > 1:
            torch.nn.init.normal_(parameter, std=0.05)
    examples = []
    for prompt, reply in replies.items():
        asking = tokenizer.apply_chat_template(
            [{"role": "user", "content": prompt}], tokenize=False, add_generation_prompt=True
        )
        before, after = (tokenizer.encode(text, add_special_tokens=False) for text in (asking, reply))
        examples.append((torch.tensor([[*before, *after, EOS]]), len(before)))
    optimiser = torch.optim.Adam(model.parameters(), 5e-3)
    for _ in range(2000):
        losses = [
            torch.nn.functional.cross_entropy(
                model(tokens).logits[0, start - 1 : -1], tokens[0, start:], reduction="sum"
            )
            for tokens, start in examples
        ]
        if max(losses) < 0.05:
            return model
        optimiser.zero_grad()
        sum(losses).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimiser.step()
    raise AssertionError("The model didn't learn its replies.")
