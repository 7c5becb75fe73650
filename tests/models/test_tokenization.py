from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors
from transformers import PreTrainedTokenizerFast

from kdps.errors import PromptError
from kdps.models.tokenization import Tokenization
from kdps.models.vocabulary import Vocabulary
from kdps.options.settings import Settings
from kdps.store.records import Prompt
from tiny import BOS, END_OF_TURN, EOS, TEMPLATE, VOCABULARY, tiny_tokenizer

CHAT = tiny_tokenizer(TEMPLATE)


def text(tokenizer=CHAT, **settings):
    return Tokenization(Vocabulary(tokenizer), Settings(**settings), datetime(2020, 2, 3))


def rendered(prompt, tokenizer=CHAT, **settings):
    return tokenizer.decode(text(tokenizer, **settings).encode(prompt))


def test_bos_comes_exactly_once_with_and_without_chat():
    assert rendered(Prompt("hi"), chat=True) == "<s>user: hi<end>assistant:"
    assert rendered(Prompt("hi"), chat=False) == "<s>hi"


def test_an_eos_that_the_tokenizer_appends_is_left_off():
    tokenizer = tiny_tokenizer()
    marks = [("<s>", BOS), ("</s>", EOS)]
    tokenizer.backend_tokenizer.post_processor = processors.TemplateProcessing(
        "<s> $A </s>", special_tokens=marks
    )
    assert rendered(Prompt("hi"), tokenizer, chat=False) == "<s>hi"


def test_system_prefill_and_chat_options_reach_the_template():
    settings = {"chat": True, "system": "Be brief", "prefill": " yes", "chat_options": {"think": False}}
    assert rendered(Prompt("hi"), **settings) == "<s>system: Be brief<end>user: hi<end>assistant: no yes"
    own = [{"role": "system", "content": "Mine"}, {"role": "user", "content": "hi"}]
    assert rendered(Prompt("hi", own), **settings) == "<s>system: Mine<end>user: hi<end>assistant: no yes"


def test_no_token_spans_the_seam_between_prompt_and_prefill():
    alone = text(chat=False).encode(Prompt("th"))
    assert CHAT.encode("the")[: len(alone)] != list(alone)
    assert text(chat=False, prefill="e").encode(Prompt("th")) == (*alone, *CHAT.encode("e")[1:])


def test_a_template_prints_the_day_that_the_run_began():
    assert rendered(Prompt("hi"), tiny_tokenizer("{{ strftime_now('%d %Y') }}"), chat=True) == "03 2020"


def test_the_templates_end_of_turn_is_a_stop_token():
    assert text(chat=True).end_tokens() == [END_OF_TURN, EOS]
    assert text(chat=False).end_tokens() == [EOS]


def test_a_conversation_that_the_template_refuses_is_a_prompt_error():
    strict = tiny_tokenizer("{{ raise_exception('Roles must alternate') }}")
    with pytest.raises(PromptError, match="Roles must alternate"):
        text(strict, chat=True).encode(Prompt("hi"))


def test_a_sentencepiece_response_keeps_its_leading_space():
    core = Tokenizer(models.WordLevel({"?": 0, "▁a": 1, "▁Paris": 2}, unk_token="?"))
    core.pre_tokenizer, core.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=core)
    assert (tokenizer.decode([2]), text(tokenizer, chat=False).decode([2])) == ("Paris", " Paris")


@given(
    st.sampled_from(["\n\n", "the", "e c", "é", "猫.", " "]),
    st.text("the cat\né猫.", max_size=8),
    st.integers(0, 9),
)
def test_every_token_that_completes_a_stop_string_is_a_suspect(stop, start, cut):
    stopping = text(chat=False, stop=stop)
    prefix = CHAT.encode(start + stop)[1:][: -1 - cut % 2]
    if not stopping.completes_stop(prefix):
        completing = {t for t in range(VOCABULARY) if stop in CHAT.decode([*prefix, t])}
        assert completing <= set(stopping.vocabulary.stop_suspects((stop,)))
