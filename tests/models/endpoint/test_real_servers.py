"""The chat endpoints of a real llama-server and a real Ollama, against the same file in kdps itself."""

import pytest
from transformers import AutoModelForCausalLM, AutoTokenizer

import kdps
import llama_server
import ollama_server
from gguf_file import write_gguf
from scripted import scripted
from tiny import TEMPLATE, tiny_tokenizer

pytestmark = pytest.mark.slow

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CAPITALS = {"Portugal": "Lisbon", "Turkey": "Ankara", "Canada": "Ottawa", "Peru": "Lima"}
ROWS = [{"prompt": f"What is the capital of {country}?", "city": city} for country, city in CAPITALS.items()]
# With a system message, Ollama's template gives the tokens of the model's own.
OPTIONS = {"system": "Be brief.", "progress": False}
DRAWN = {"target": "city", "max_new_tokens": 10, "temperature": 0.8, "top_p": 1.0, **OPTIONS}
TOOLS = [{"name": "tide", "parameters": {"type": "object", "properties": {"port": {"type": "string"}}}}]


@pytest.fixture(scope="module")
def gguf(tmp_path_factory):
    path = tmp_path_factory.mktemp("gguf") / "f32.gguf"
    write_gguf(
        path, AutoModelForCausalLM.from_pretrained(MODEL), AutoTokenizer.from_pretrained(MODEL), "smollm"
    )
    return path


@pytest.fixture(scope="module")
def local(gguf):
    with kdps.open(gguf, tokenizer=MODEL) as model:
        yield model


@pytest.fixture(scope="module")
def ollama(tmp_path_factory):
    if not ollama_server.PROGRAM:
        pytest.skip(ollama_server.ABSENT)
    with ollama_server.started(tmp_path_factory.mktemp("ollama")) as found:
        yield found


@pytest.fixture(scope="module", params=["llama-server", "ollama"])
def url(request, gguf):
    """That of an endpoint which serves the file as "small", with top-k 40."""
    if request.param == "ollama":
        address, create = request.getfixturevalue("ollama")
        create("small", gguf)
        yield address
        return
    if not llama_server.PROGRAM:
        pytest.skip(llama_server.ABSENT)
    with llama_server.started("--model", gguf, "--alias", "small", defaults="--min-p 0") as address:
        yield f"{address}/v1/chat/completions"


def test_the_accuracy_and_the_odds_of_choices_are_those_of_the_file(url, local):
    drawn = {
        **DRAWN,
        "confidence": 0.999,
    }  # The server's draws differ each time, and 95% would fail by chance.
    own = kdps.answers(ROWS, local, top_k=40, mean_width=0.15, **drawn).summary
    served = kdps.answers(ROWS, "small", server=url, mean_width=0.05, budget=32, **drawn).summary
    assert served["accuracy_low"] < own["accuracy_high"]
    assert own["accuracy_low"] < served["accuracy_high"] < served["accuracy_low"] + 0.35
    assert (served["endpoint"]["at_once"] > 1, served["endpoint"]["repeats"]) == ("chat" in url, False)

    options = {"prompts": ["Is the sky blue? Answer Yes or No."], "choices": "Yes,No", **OPTIONS}
    (exact,), (read,) = (
        kdps.answers(model=local, **options),
        kdps.answers(model="small", server=url, **options),
    )
    assert read["nodes"] == 1
    assert read["choice_logprobs"] == pytest.approx(exact["choice_logprobs"], abs=0.02)


def test_greedy_replies_and_flips_are_those_of_the_file(url, local):
    options = {"target": "city", "max_new_tokens": 10, **OPTIONS}
    found = kdps.diff(ROWS, local, f"small,server={url}", **options)
    assert [row["verdict"] for row in found["prompts"]] == ["same"] * len(ROWS)
    options |= {"edits": "case", "max_edits": 1}
    (own,), (served,) = (
        kdps.flip(ROWS[1:2], local, **options),
        kdps.flip(ROWS[1:2], "small", server=url, **options),
    )
    assert served["tried"] == own["tried"] > 0
    assert abs(served["kinds"][0]["flipped"] - own["kinds"][0]["flipped"]) <= own["too_close"]


def test_tools_that_llama_server_would_drop_are_refused(gguf):
    if not llama_server.PROGRAM:
        pytest.skip(llama_server.ABSENT)
    with (
        llama_server.started("--model", gguf) as address,
        pytest.raises(kdps.KdpsError, match="ignores tools"),
    ):
        kdps.answers(ROWS, "f32.gguf", server=address, tools=TOOLS)


def test_ollama_gives_calls_and_ignores_top_k(ollama, tmp_path):
    address, create = ollama
    tokenizer = tiny_tokenizer(TEMPLATE.replace("}}{% for", "}}!{% for", 1))
    call = '<tool_call>{"name": "tide", "arguments": {"port": "Hull"}}</tool_call>'
    write_gguf(tmp_path / "caller.gguf", scripted({"Now?": call}, tokenizer), tokenizer)
    calls = '{{ if .ToolCalls }}<tool_call>{{ range .ToolCalls }}{"name": "{{ .Function.Name }}"}{{ end }}{{ end }}'
    turns = "{{ range .Messages }}{{ .Role }}: {{ .Content }}" + calls + "<end>{{ end }}assistant:"
    create("caller", tmp_path / "caller.gguf", "{{ if .Tools }}!{{ end }}" + turns)
    rows = [{"prompt": "Now?", "right": {"name": "tide", "arguments": {"port": "Hull"}}}]
    options = {"server": address, "tools": TOOLS, "target": "right", "max_new_tokens": 100, "progress": False}
    (record,) = kdps.answers(rows, "caller", **options)
    assert (record["best_key"], record["p_right"] > 0.7) == ('tide(port="Hull")', True)
    with pytest.raises(kdps.KdpsError, match="ignores top_k"):
        kdps.answers(rows, "caller", top_k=5, **options)


def test_prompts_that_ollama_cuts_fail(ollama, gguf):
    address, create = ollama
    create("short", gguf, context=256)
    long, question = "The sea is wide. " * 80, {"role": "user", "content": "Is it?"}
    earlier = [{"role": "user", "content": long}, {"role": "assistant", "content": "Yes."}]
    rows = [{"prompt": long[:600]}, {"prompt": long}, {"messages": [*earlier, question]}]
    whole, *cut = kdps.answers(rows, "short", server=address, max_new_tokens=2, budget=2, progress=False)
    assert whole["error"] is None
    assert all("OLLAMA_CONTEXT_LENGTH" in record["error"] for record in cut)


@pytest.mark.parametrize("path", ["", "/v1/chat/completions"])
def test_a_rival_that_llama_server_lacks_gets_no_verdict(path, gguf):
    if not llama_server.PROGRAM:
        pytest.skip(llama_server.ABSENT)
    tokenizer = {} if path else {"tokenizer": MODEL}
    with (
        llama_server.started("--model", gguf, "--alias", "small") as address,
        pytest.raises(kdps.KdpsError, match="answers to any name"),
    ):
        kdps.diff(ROWS, "small", "tuned", server=address + path, max_differ=0, **tokenizer, **OPTIONS)
