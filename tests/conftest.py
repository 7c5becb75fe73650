import gc
import sys
from unittest.mock import patch

import pytest
from hypothesis import settings

import kdps
from kdps.cli.app import main
from kdps.models.local.model import LocalModel
from kdps.paper.maps import placement
from tiny import tiny_model, tiny_tokenizer

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Start with the tests that start processes. They are the longest, and at the end one core would wait."""
    for item in items:
        if "browser" in item.fixturenames:
            item.add_marker(pytest.mark.slow)
    items.sort(key=lambda item: item.path.parent.name != "runner")


def pytest_collection_finish():
    """Spare the garbage collector the libraries' millions of objects, which it would walk again and again."""
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def _uncompiled_umap():
    """Compiling UMAP takes minutes, and on the tests' few prompts the same code runs in seconds without that."""
    uncompiled = patch("numba.config.DISABLE_JIT", True)(placement._umap)
    with patch.object(placement, "_umap", uncompiled):
        yield


@pytest.fixture(scope="session")
def tokenizer():
    return tiny_tokenizer()


@pytest.fixture(scope="session")
def model_folder(tmp_path_factory, tokenizer):
    folder = tmp_path_factory.mktemp("tiny-llama")
    tiny_model().save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


@pytest.fixture
def measure(tokenizer):
    """`kdps.measure` on a tiny Llama, unless another model is given."""

    def run(prompts, model=None, **options):
        defaults = {"tokenizer": tokenizer, "max_new_tokens": 3, "progress": False}
        return kdps.measure(prompts, tiny_model() if model is None else model, **(defaults | options))

    return run


@pytest.fixture
def computed(monkeypatch):
    """The prompts that a local model has been asked any node of, as their tokens, once for each query."""
    prompts = []
    expand = LocalModel.expand

    def watched(model, queries, upcoming):
        prompts.extend(query.prompt.tokens for query in queries)
        return expand(model, queries, upcoming)

    monkeypatch.setattr(LocalModel, "expand", watched)
    return prompts


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs `kdps` in this process, and returns its exit code, output and error output."""

    def run(*arguments):
        capsys.readouterr()
        monkeypatch.setenv("COLUMNS", "200")
        monkeypatch.setattr(sys, "argv", ["kdps", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit:
            main()
        return exit.value.code or 0, *capsys.readouterr()

    return run
