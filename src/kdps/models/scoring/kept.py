"""The first model's tables on disk: a file for each prompt, and one for the output layer."""

import hashlib
import json
from dataclasses import astuple
from functools import cached_property
from pathlib import Path

import safetensors
import safetensors.torch
import torch
from filelock import FileLock
from torch import Tensor

from kdps.errors import KdpsError
from kdps.models.interface import Penalties
from kdps.models.scoring.interface import Written
from kdps.models.scoring.layer import OutputLayer
from kdps.models.scoring.tables import Tables, TopTables, WholeTables
from kdps.store.files import disk_errors, replacing

MODEL = "model"


class Kept:
    """The first model's workers write here, and its rivals' read. `key` identifies a prompt."""

    def __init__(self, folder: Path, device: torch.device) -> None:
        if not folder.parent.is_dir():
            raise KdpsError(
                f"A worker can't see {folder.parent}. Put --out on a disk that all machines share."
            )
        self._folder = folder
        self._device = device

    def write_model(self, tokens: list[str | None], layer: OutputLayer | None) -> None:
        with disk_errors(self._folder):
            self._folder.mkdir(exist_ok=True)
        with FileLock(self._folder / ".lock"):
            self._write(MODEL, layer.tensors() if layer else {}, tokens)

    def write(self, key: str, written: Written, tables: Tables) -> None:
        penalties: tuple[object, ...] = ()
        if isinstance(tables, WholeTables):
            tensors = {"states": tables.states}
            penalties = astuple(tables.penalties)
        else:
            tensors = {"tokens": tables.tokens, "values": tables.values, "size": torch.tensor(tables.size)}
        self._write(_name(key), tensors, [*written, *penalties])

    def has(self, key: str) -> bool:
        return self._path(_name(key)).exists()

    def written(self, key: str) -> Written:
        prompt, tokens, text, is_cut_off, *_ = json.loads(self._read(_name(key))[1])
        return Written(tuple(prompt), tuple(tokens), text, is_cut_off)

    def tables(self, key: str) -> Tables:
        tensors, about = self._read(_name(key))
        if "states" in tensors:
            prompt, tokens, _, _, *penalties = json.loads(about)
            return WholeTables(
                tensors["states"], self._layer, Penalties(*penalties), tuple(prompt), tuple(tokens)
            )
        return TopTables(tensors["tokens"], tensors["values"], int(tensors["size"]))

    def tokens(self) -> list[str | None]:
        """The first model's tokens, by id."""
        return list(json.loads(self._read(MODEL)[1]))

    @cached_property
    def _layer(self) -> OutputLayer:
        return OutputLayer.from_tensors(self._read(MODEL)[0], self._device)

    def _path(self, name: str) -> Path:
        return self._folder / f"{name}.safetensors"

    def _write(self, name: str, tensors: dict[str, Tensor], about: object) -> None:
        on_host = {key: tensor.contiguous().cpu() for key, tensor in tensors.items()}
        with replacing(self._path(name)) as file:
            file.write(safetensors.torch.save(on_host, {"about": json.dumps(about)}))

    def _read(self, name: str) -> tuple[dict[str, Tensor], str]:
        """The file's tensors, and the JSON that was written with them."""
        try:
            with safetensors.safe_open(self._path(name), "pt") as file:
                keys = file.keys()
                return {key: file.get_tensor(key) for key in keys}, file.metadata()["about"]
        except (OSError, safetensors.SafetensorError) as error:
            raise KdpsError(
                f"{self._path(name)} is missing or damaged. Delete {self._folder.parent}, and run the command again."
            ) from error


def _name(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()[:32]
