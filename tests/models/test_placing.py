"""Given text gets the tokens that it has in the joined text."""

from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kdps.models.tokenization import Tokenization
from kdps.models.vocabulary import Vocabulary
from kdps.options.settings import Settings
from kdps.store.records import Prompt
from tiny import BOS, sentencepiece_tokenizer, tiny_tokenizer

AFTER_A_LINE = (
    "{% for m in messages %}<|{{ m.role }}|>\n{{ m.content }}</s>\n{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>\n{% endif %}"
)
AFTER_A_SPACE = (
    "<s>{% for m in messages %}{% if m.role == 'user' %}[Q] {{ m.content }} [A]"
    "{% elif m.role == 'assistant' %} {{ m.content }}</s>{% endif %}{% endfor %}"
)
TOKENIZERS = {"bytes": tiny_tokenizer(), "sentencepiece": sentencepiece_tokenizer()}
WORDS = st.lists(st.sampled_from(["the", "cat", "other", "é", "yes", "7"]), min_size=1, max_size=3).map(
    " ".join
)


def tokenization(tokenizer, **settings):
    return Tokenization(Vocabulary(tokenizer), Settings(**settings), datetime(2020, 2, 3))


@pytest.mark.parametrize("kind", TOKENIZERS)
@given(
    WORDS,
    st.sampled_from([("", " "), (":", " "), (" ", ""), (":\n", ""), (" (", ""), ("  ", "")]),
    st.lists(WORDS, min_size=1, max_size=3),
)
def test_prompt_plus_choice_has_the_tokens_of_the_joined_text(kind, text, seam, choices):
    tokenizer, (ending, separator) = TOKENIZERS[kind], seam
    before, spelled = tokenization(tokenizer, chat=False).place(Prompt(text + ending), choices)
    assert all(spelled)
    assert [[*before, *tokens] for tokens in spelled] == [
        tokenizer.encode(text + ending + separator + choice) for choice in choices
    ]


@pytest.mark.parametrize("make", [tiny_tokenizer, sentencepiece_tokenizer])
@pytest.mark.parametrize("template", [AFTER_A_LINE, AFTER_A_SPACE])
def test_in_a_chat_a_choice_has_the_tokens_of_a_reply_in_training(make, template):
    tokenizer = make(template)
    turns = [{"role": "user", "content": "the cat"}, {"role": "assistant", "content": "yes"}]
    trained = tokenizer.encode(tokenizer.apply_chat_template(turns, tokenize=False), add_special_tokens=False)
    before, (tokens,) = tokenization(tokenizer, chat=True).place(Prompt("the cat"), ["yes"])
    assert [*before, *tokens, tokenizer.eos_token_id] == trained[: len(before + tokens) + 1]


@pytest.mark.parametrize("prefill", ["It is", "It is "])
def test_a_choice_follows_a_prefill_after_one_space(prefill):
    tokenizer = tiny_tokenizer(AFTER_A_LINE)
    before, (tokens,) = tokenization(tokenizer, chat=True, prefill=prefill).place(Prompt("x"), ["the"])
    assert (tokenizer.decode(before).endswith("\nIt is"), tokenizer.decode(tokens)) == (True, " the")


def test_a_prompt_that_begins_with_bos_gets_no_second():
    assert tokenization(tiny_tokenizer(), chat=False).encode(Prompt("<s>the cat")).count(BOS) == 1


@pytest.mark.parametrize(("template", "told"), [(AFTER_A_SPACE, 1), (AFTER_A_LINE, 0)])
def test_a_template_that_drops_the_system_turn_is_named_once(template, told, measure, capsys):
    measure(["a", "b"], tokenizer=tiny_tokenizer(template), system="Be brief", max_new_tokens=1)
    assert capsys.readouterr().err.count("drops the system message") == told
