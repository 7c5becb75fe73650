import pytest

from kdps.options.groups import Selection
from kdps.prompts.sources import read_prompts


@pytest.fixture(scope="session")
def read(tmp_path_factory):
    """Saves a file, and returns the text and other columns of each of its prompts."""
    folder = tmp_path_factory.mktemp("prompts")

    def read(name, content, notify=pytest.fail, **options):
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return [(p.text, p.columns) for p in read_prompts(folder / name, Selection(**options), notify)]

    return read
