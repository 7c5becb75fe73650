"""The best peer's side of a comparison: OpenVINO GenAI draws all the replies that counting would need."""

import json
import subprocess
import tempfile
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from kdps.models.prefixes import Tokens

SCRIPT = Path(__file__).with_name("openvino_peer.py")


class Counting(NamedTuple):
    seconds: float
    tokens: int


def time_counting(
    environment: Path,
    name: str,
    prompts: Sequence[Tokens],
    draws: Sequence[int],
    limit: int,
    ends: Collection[int],
    **sampler: float,
) -> Counting:
    """Time that many draws for each prompt in the peer's own `environment`, without exporting and loading the model.

    Without any tokens that are `ends`, all run to the limit. `sampler` has keywords of the peer's `GenerationConfig`.
    """
    programs = environment / "bin"
    with tempfile.TemporaryDirectory() as folder:
        export = ["export", "openvino", "--task", "text-generation-with-past", "--weight-format", "fp16"]
        subprocess.run(
            [programs / "optimum-cli", *export, "-m", name, folder], check=True, capture_output=True
        )
        options = {"do_sample": True, "ignore_eos": not ends, **sampler}
        job = json.dumps(
            {
                "folder": folder,
                "prompts": prompts,
                "draws": draws,
                "limit": limit,
                "ends": list(ends),
                "options": options,
            }
        )
        done = subprocess.run(
            [programs / "python", SCRIPT], input=job, stdout=subprocess.PIPE, text=True, check=True
        )
    return Counting(**json.loads(done.stdout))
