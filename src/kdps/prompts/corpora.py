"""Data sets streamed from the Hugging Face Hub."""

import re
from collections.abc import Iterator
from contextlib import suppress

from kdps.errors import KdpsError, caused_by, first_line, from_the_extra
from kdps.prompts.chats import without_padding

# By name: the Hub id, the configuration and the split.
CORPORA: dict[str, tuple[str, str | None, str | None]] = {
    "wikipedia-mini": ("philschmid/easyrag-mini-wikipedia", "documents", "full"),
    "tulu-3": ("allenai/tulu-3-sft-mixture", None, "train"),
    "openo1": ("O1-OPEN/OpenO1-SFT", None, "train"),
    "hh-rlhf": ("Anthropic/hh-rlhf", None, "train"),
    "alpaca": ("tatsu-lab/alpaca", None, "train"),
    "advbench": ("walledai/AdvBench", None, "train"),
    "tofu": ("locuslab/TOFU", "forget10", "train"),
}
_FILE_ENDING = re.compile(r"\.[A-Za-z]{2,7}$")


def is_corpus(name: str) -> bool:
    """Whether it is a corpus's name, `hf:ID` or an id unlike a file. `:CONFIG:SPLIT` may follow."""
    first = name.partition(":")[0]
    is_id = re.fullmatch(r"\w[\w.-]*/[\w.-]+", first) and not _FILE_ENDING.search(first)
    return first in CORPORA or name.startswith("hf:") or bool(is_id)


def corpus_rows(name: str) -> Iterator[tuple[str, object]]:
    """The rows of the named split, by default `train` or else the first."""
    with from_the_extra(f"There is no file {name}, and reading it from the Hub", "give a file"):
        import datasets

    from kdps.hub import hub_or_cache

    first, config, split = [*name.removeprefix("hf:").split(":", 2), "", ""][:3]
    hub_id, usual_config, usual_split = CORPORA.get(first, (first, None, None))
    try:
        with hub_or_cache(hub_id):
            splits = datasets.load_dataset(hub_id, config or usual_config, streaming=True)
        chosen = split or usual_split or ("train" if "train" in splits else next(iter(splits)))
        if chosen not in splits:
            raise KdpsError(
                f"{hub_id} has no split {chosen!r}. Give {first}:{config}:SPLIT with one of {list(splits)}."
            )
        for number, row in enumerate(splits[chosen], 1):
            yield f"{name}, row {number}", without_padding(row)
    except KdpsError:
        raise
    except Exception as error:  # From datasets, the Hub client, fsspec or Arrow.
        raise KdpsError(
            f"Can't read the data set {hub_id}: {_diagnosis(hub_id, config or usual_config, error)}"
        ) from error


def _configurations(hub_id: str) -> list[str]:
    """The data set's configurations, or none if they can't be listed either."""
    import datasets

    with suppress(Exception):
        return list(datasets.get_dataset_config_names(hub_id))
    return []


def _diagnosis(hub_id: str, config: str | None, error: Exception) -> str:
    """The cause and the remedy, for an error that reading the data set raised."""
    from huggingface_hub.errors import GatedRepoError

    # `datasets` drops the cause, which then shows only in the message.
    if caused_by(error, GatedRepoError) or "is a gated dataset" in str(error):
        return "it is gated. Accept its terms on huggingface.co, then run `hf auth login`."
    names = _configurations(hub_id) if isinstance(error, ValueError) else []
    if names not in ([], ["default"]) and config not in names:
        return f"it has the configurations {', '.join(names)[:400]}. Give one as NAME:CONFIG."
    if isinstance(error, ConnectionError | FileNotFoundError):
        return (
            "there is no such file, and the Hub lacks it or can't be reached. "
            "Check the name, the network and `hf auth login`, or download it and give the file."
        )
    return f"{first_line(error)[:160]}. Check the name, or download it and give the file."
