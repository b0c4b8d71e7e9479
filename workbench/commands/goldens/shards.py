"""The recorded tensors, in safetensors files of bounded size."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from flatbuf.dtype import Array, DType
from flatbuf.model import Graph
from kernels_ref.step import Values
from workbench.commands.goldens.receipt import Shard
from workbench.support.errors import InputError
from workbench.support.files import write_file

INPUTS_FOLDER = "samples"
_SHARD_BYTES = 32 << 20
_UNSTORABLE = (DType.STRING, DType.COMPLEX128)


class ShardWriter:
    def __init__(self, folder: Path, graph: Graph) -> None:
        self._folder = folder
        self._graph = graph
        self._waiting: list[Values] = []
        self._samples = 0
        self.shards: list[Shard] = []

    def add(self, values: Values, samples: int) -> None:
        self._waiting.append(values)
        self._samples += samples
        if sum(x.nbytes for x in values.values()) * len(self._waiting) >= _SHARD_BYTES:
            self.flush()

    def flush(self) -> None:
        if not self._waiting:
            return
        file = f"{len(self.shards):05}.safetensors"
        shard = Shard(self._samples, f"{INPUTS_FOLDER}/{file}", f"operands/{file}")
        self._write(shard.inputs, self._graph.inputs)
        self._write(shard.operands, self._waiting[0])
        self.shards.append(shard)
        self._waiting, self._samples = [], 0

    def _write(self, name: str, indices: Iterable[int]) -> None:
        from safetensors.numpy import save

        arrays = {_key(self._graph, index): self._joined(index) for index in indices}
        write_file(self._folder / name, save(arrays))

    def _joined(self, index: int) -> Array:
        tensor = self._graph.tensors[index]
        if tensor.dtype in _UNSTORABLE:
            raise InputError(f'"{tensor.name}" is {tensor.dtype}, which safetensors cannot hold.')
        parts = [batch[index] for batch in self._waiting if index in batch]
        if len(parts) < len(self._waiting) or len({part.shape[1:] for part in parts}) > 1:
            raise InputError(f'"{tensor.name}" changes its shape between samples. Record one.')
        return np.ascontiguousarray(np.concatenate(parts))


class ShardReader:
    def __init__(self, folder: Path, shards: Sequence[Shard], graph: Graph) -> None:
        self._files = [(shard.samples, folder / shard.operands) for shard in shards]
        self._graph = graph
        # A file's header lists every operand, so opening it for each read would be quadratic.
        self._open = lru_cache(maxsize=2)(_open_shard)

    def read(self, indices: Iterable[int], start: int, stop: int) -> dict[int, Array]:
        """Those of the operands that were recorded, for samples `start` to `stop − 1`."""
        parts: dict[int, list[Array]] = {index: [] for index in indices}
        for samples, path in self._files:
            if start < samples and stop > 0:
                file, keys = self._open(path)
                for index, found in parts.items():
                    if (key := _key(self._graph, index)) in keys:
                        found.append(_rows(file, key, max(start, 0), min(stop, samples)))
            start, stop = start - samples, stop - samples
        return {index: np.concatenate(found) for index, found in parts.items() if found}


def _open_shard(path: Path) -> tuple[Any, set[str]]:
    from safetensors import SafetensorError, safe_open

    try:
        file: Any = safe_open(path, "np")
    except (SafetensorError, OSError) as error:
        raise InputError(f"{path}: cannot read it: {error}") from error
    return file, set(file.keys())


def _rows(file: Any, key: str, start: int, stop: int) -> Array:
    stored = file.get_slice(key)
    shape = stored.get_shape()
    if shape and shape[0] >= stop and all(shape):
        return np.asarray(stored[start:stop])
    return np.atleast_1d(file.get_tensor(key))[start:stop]  # Slicing refuses an empty array.


def _key(graph: Graph, index: int) -> str:
    key = graph.keys[index]
    return f"{key}#{index}" if key == "__metadata__" else key  # The format reserves that name.
