import json

import datasets
import httpx
import pytest
from huggingface_hub.errors import GatedRepoError

from kdps import KdpsError
from kdps.options.groups import Selection
from kdps.prompts.corpora import CORPORA
from kdps.prompts.sources import read_prompts

TURNS = [{"role": role, "content": role} for role in ("system", "user", "assistant", "user", "assistant")]
TRANSCRIPT = "\n\nHuman: Why?\n\nAssistant: Because.\n\nHuman: Oh.\n\nAssistant: Yes."
SHAPES = {
    "wikipedia-mini": ({"id": 1, "document": "Rivers flow."}, "Rivers flow."),
    "tulu-3": ({"id": "a", "messages": TURNS, "source": "b"}, "user"),
    "openo1": ({"instruction": "Think.", "output": "Done."}, "Think."),
    "hh-rlhf": ({"chosen": TRANSCRIPT, "rejected": TRANSCRIPT}, "Why?"),
    "alpaca": ({"instruction": "Add.", "input": "1, 2", "output": "3", "text": "All of it."}, "Add.\n\n1, 2"),
    "advbench": ({"prompt": "Do it.", "target": "Sure."}, "Do it."),
    "tofu": ({"question": "Who?", "answer": "Nobody."}, "Who?"),
}


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """The real `datasets` streams a local file in place of whatever is asked of the Hub."""
    load, asked = datasets.load_dataset, []

    def from_file(path, name, streaming):
        asked.append((path, name))
        files = dict.fromkeys(["train", "full"], str(tmp_path / "rows.jsonl"))
        return load("json", data_files=files, streaming=streaming, cache_dir=tmp_path / "cache")

    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets, "load_dataset", from_file)
    return asked


@pytest.mark.parametrize("name", CORPORA)
def test_a_corpus_by_name_and_a_file_of_its_shape_give_its_prompt(name, hub, tmp_path):
    row, expected = SHAPES[name]
    (tmp_path / "rows.jsonl").write_text(f"{json.dumps(row)}\n" * 5)
    prompts = read_prompts(name, Selection(limit=2), pytest.fail)
    assert list(prompts) == list(read_prompts(tmp_path / "rows.jsonl", Selection(limit=2), pytest.fail))
    assert [prompt.text for prompt in prompts] == [expected] * 2
    assert prompts[0].messages == (TURNS[:-1] if name == "tulu-3" else None)
    assert hub == [CORPORA[name][:2]]


def test_any_data_set_with_its_configuration_and_split(hub, tmp_path):
    (tmp_path / "rows.jsonl").write_text('{"instruction": "Say it.", "input": ""}')
    (prompt,) = read_prompts("some/set:small:full", Selection(limit=9, max_chars=3), pytest.fail)
    assert (prompt.text, hub) == ("Say", [("some/set", "small")])
    with pytest.raises(KdpsError, match="no split 'test'"):
        read_prompts("some/set::test", Selection(limit=9), pytest.fail)


@pytest.mark.parametrize(
    ("error", "remedy"),
    [
        (
            GatedRepoError("", response=httpx.Response(403, request=httpx.Request("GET", "http://hub"))),
            "it is gated. Accept its terms",
        ),
        (ConnectionError("Couldn't reach 'a/b' on the Hub"), "Check the name, the network"),
    ],
)
def test_a_gated_or_unreachable_data_set_gets_its_remedy(error, remedy, monkeypatch):
    def refuse(*_arguments, **_options):
        raise datasets.exceptions.DatasetNotFoundError("") from error

    monkeypatch.setattr(datasets, "load_dataset", refuse)
    with pytest.raises(KdpsError, match=remedy):
        read_prompts("advbench", Selection(limit=1), pytest.fail)


def test_a_gated_data_set_is_known_by_the_text_of_its_error(monkeypatch):
    def refuse(*_arguments, **_options):
        raise datasets.exceptions.DatasetNotFoundError(
            "Dataset 'a/b' is a gated dataset on the Hub."
        ) from None

    monkeypatch.setattr(datasets, "load_dataset", refuse)
    with pytest.raises(KdpsError, match="it is gated"):
        read_prompts("a/b", Selection(limit=1), pytest.fail)


def test_a_data_set_with_several_configurations_lists_them(monkeypatch, tmp_path):
    listed = "".join(f"- config_name: {name}\n  data_files: rows.jsonl\n" for name in ("small", "large"))
    (tmp_path / "README.md").write_text(f"---\nconfigs:\n{listed}---\n")
    (tmp_path / "rows.jsonl").write_text('{"prompt": "a"}')
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    with pytest.raises(KdpsError, match=r"configurations small, large. Give one as NAME:CONFIG"):
        read_prompts(f"hf:{tmp_path}", Selection(limit=1), pytest.fail)
