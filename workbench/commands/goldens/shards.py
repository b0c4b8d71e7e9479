"""The recorded tensors, in safetensors files of bounded size."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from flatbuf.dtype import Array, DType
from flatbuf.model import Graph
from kernels_ref.step import Values
from workbench.commands.goldens.receipt import Shard
from workbench.inputs.samples.stored import open_keyed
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

    def read(self, indices: Iterable[int], start: int, stop: int) -> dict[int, Array]:
        """Those of the operands that were recorded, for samples `start` to `stop − 1`."""
        parts: dict[int, list[Array]] = {index: [] for index in indices}
        for samples, path in self._files:
            if start < samples and stop > 0:
                stored = open_keyed(path)
                for index, found in parts.items():
                    if (key := _key(self._graph, index)) in stored:
                        found.append(stored[key].rows(max(start, 0), stop))
            start, stop = start - samples, stop - samples
        return {index: np.concatenate(found) for index, found in parts.items() if found}


def _key(graph: Graph, index: int) -> str:
    key = graph.keys[index]
    return f"{key}#{index}" if key == "__metadata__" else key  # The format reserves that name.
