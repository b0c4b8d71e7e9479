"""Runs models for the workbench, in a process of its own, here or on another machine.

This file is sent down the pipe and executed at the far end, so it stands alone: it needs
Python 3.7, NumPy 1.19 and one interpreter package, and writes no file. Both ends use its framing:
a message is a length, that much JSON, and then the arrays that the JSON announces, as .npy.
A model's file follows its "load" bare, so that it is read once, into the bytes that are run.
"""

from __future__ import annotations

import importlib
import io
import json
import os
import platform
import select
import signal
import struct
import sys
import threading
import warnings
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np
from numpy.lib import format as npy

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence
    from concurrent.futures import Executor

    Array = np.ndarray[Any, Any]
    Message = dict[str, Any]
    Answer = tuple[Message, dict[str, list[Array]]]
    Write = Callable[[Any], object]

GREETING = b"workbench-worker\n"
"""Starts the stream. Whatever comes before it is the noise of a login script."""

_MAGIC = npy.magic(1, 0)


def send(write: Write, message: Message, arrays: Mapping[str, Sequence[Array]]) -> None:
    """Each array is given as its samples, which travel back to back with no copy in between."""
    strings = [name for name, samples in arrays.items() if samples[0].dtype == object]
    header = json.dumps({"message": message, "arrays": list(arrays), "strings": strings}).encode()
    write(struct.pack("<I", len(header)) + header)
    for name, samples in arrays.items():
        if name in strings:
            texts = [list(sample.flat) for sample in samples]
            sizes = np.array([[len(text) for text in row] for row in texts], np.int64)
            _write_npy(write, [row.reshape(samples[0].shape) for row in sizes])
            _write_npy(write, [np.frombuffer(b"".join(map(b"".join, texts)), np.uint8)])
        else:
            _write_npy(write, samples)


def receive(stream: BinaryIO) -> tuple[Message, dict[str, Array]]:
    """Raises EOFError if the stream ends, and ValueError if it is garbled."""
    (size,) = struct.unpack("<I", _read(stream, 4))
    if size > 1 << 26:
        raise ValueError("a header is too long")
    header = json.loads(_read(stream, size))
    arrays = {}
    for name in header["arrays"]:
        arrays[name] = array = _read_npy(stream)
        if name in header["strings"]:
            joined, sizes = _read_npy(stream).tobytes(), array.ravel()
            texts = [joined[end - sizes[i] : end] for i, end in enumerate(sizes.cumsum())]
            arrays[name] = np.array(texts, object).reshape(array.shape)
    return header["message"], arrays


def _write_npy(write: Write, samples: Sequence[Array]) -> None:
    shape = (len(samples), *samples[0].shape)
    header = repr({"descr": samples[0].dtype.str, "fortran_order": False, "shape": shape}) + "\n"
    write(_MAGIC + struct.pack("<H", len(header)) + header.encode())
    for sample in samples:
        write(np.ascontiguousarray(sample).reshape(-1).view(np.uint8).data)


def _read_npy(stream: Any) -> Array:
    if _read(stream, len(_MAGIC)) != _MAGIC:
        raise ValueError("an array does not start as .npy")
    size = _read(stream, 2)
    array = np.empty(*_layout(size + _read(stream, int.from_bytes(size, "little"))))
    if stream.readinto(array.reshape(-1).view(np.uint8).data) != array.nbytes:
        raise EOFError
    return array


@lru_cache(maxsize=4096)  # Every batch brings the same headers, and they are slow to parse.
def _layout(header: bytes) -> tuple[tuple[int, ...], Any]:
    shape, _, dtype = npy.read_array_header_1_0(io.BytesIO(header))
    if dtype.kind not in "biufc":
        raise ValueError("an array does not hold numbers")
    return shape, dtype


def _read(stream: BinaryIO, size: int) -> bytes:
    content = stream.read(size)
    if len(content) < size:
        raise EOFError
    return content


class Lite:
    """One model in the interpreter that LiteRT, tflite-runtime and TensorFlow share."""

    def __init__(self, module: Any, content: bytes, plan: Message) -> None:
        self.interpreter = module.Interpreter(
            model_content=content,
            num_threads=1,
            experimental_op_resolver_type=module.OpResolverType[plan["resolver"]],
        )
        # The public class reaches other subgraphs only by signature, and then only their outputs.
        self.native = self.interpreter._interpreter
        self.graph = (plan["graph"],) if plan["graph"] else ()
        for index, shape in plan["resize"]:
            self.native.ResizeInputTensor(index, np.array(shape, np.int32), False, *self.graph)
        self.native.AllocateTensors(*self.graph)
        self.inputs = plan["inputs"]

    def reset(self) -> None:
        self.native.ResetVariableTensors()

    def invoke(self, inputs: Sequence[Array]) -> None:
        for position, index in enumerate(self.inputs):
            self.native.SetTensor(index, inputs[position], *self.graph)
        self.native.Invoke(*self.graph)

    def read(self, index: int) -> Array:
        try:
            return np.asarray(self.native.GetTensor(index, *self.graph))
        except ValueError:
            where = (index, *self.graph) if self.graph else (index, 0)
            shape = self.native.TensorSize(*where)
            if 0 not in shape:
                raise
            return np.empty(shape, self.native.TensorType(*where))

    def delegates(self) -> list[list[list[int]]] | None:
        """The inputs and outputs of each delegate node. Only the first subgraph tells."""
        if self.graph:
            return None
        native = self.native
        nodes = [n for n in range(native.NumNodes()) if native.NodeName(n) == "DELEGATE"]
        return [[native.NodeInputs(n).tolist(), native.NodeOutputs(n).tolist()] for n in nodes]


class Micro:
    """One model in TFLite Micro, which gives tensors by their position among the outputs."""

    def __init__(self, module: Any, content: bytes, plan: Message) -> None:
        self.interpreter = module.Interpreter.from_bytes(content, arena_size=plan["arena"])
        self.positions = {index: position for position, index in enumerate(plan["outputs"])}

    def reset(self) -> None:
        self.interpreter.reset()

    def invoke(self, inputs: Sequence[Array]) -> None:
        for position, values in enumerate(inputs):
            self.interpreter.set_input(values, position)
        if self.interpreter.invoke():
            raise RuntimeError("the invocation failed")

    def read(self, index: int) -> Array:
        return np.array(self.interpreter.get_output(self.positions[index]))

    def delegates(self) -> list[list[list[int]]] | None:
        return []


class Loaded:
    """A model, and the plan for what to set, reset and read around each sample."""

    def __init__(self, module: Any, content: bytes, plan: Message) -> None:
        engine = Lite if plan["resolver"] else Micro
        self.build: Callable[[], Lite | Micro] = lambda: engine(module, content, plan)
        self.engine = self.build()
        self.plan = plan
        moments = ("before", "after", "again")
        self.reads = {at: [(i, f"{at} {i}") for i in plan.get(at, ())] for at in moments}
        self.used = False

    def run(self, samples: int, inputs: list[Array]) -> Answer:
        arrays: dict[str, list[Array]] = {}
        missing: dict[str, str] = {}

        def collect(moment: str) -> None:
            for index, name in self.reads[moment]:
                try:
                    arrays.setdefault(name, []).append(self.engine.read(index))
                except (ValueError, RuntimeError, TypeError) as error:
                    missing[name] = f"the runtime cannot give its values ({error})"

        for sample in range(samples):
            self._forget()
            collect("before")
            given = [values[sample, ...] for values in inputs]
            self.engine.invoke(given)
            collect("after")
            if self.reads["again"]:  # Only the next invocation shows what a variable was left with.
                self.engine.invoke(given)
                collect("again")
        for name, parts in arrays.items():
            if len({part.shape for part in parts}) > 1:
                missing[name] = "its shape changes from sample to sample; run with --samples 1"
        kept = {name: parts for name, parts in arrays.items() if name not in missing}
        return {"missing": missing, "delegates": self.engine.delegates()}, kept

    def _forget(self) -> None:
        if self.used and self.plan["forget"] == "rebuild":
            self.engine = self.build()
        elif self.used and self.plan["forget"] == "reset":
            self.engine.reset()
        self.used = True


def _serve(module: Any, requests: BinaryIO, replies: BinaryIO) -> None:
    """Only a "run" has a reply, so that nobody waits for the others. It tells of their failures.

    A "start" gives the inputs of a "run" ahead of time, and sets about it on a thread.
    """
    models: dict[str, Loaded | str] = {}
    started: dict[str, Callable[[], Answer]] = {}
    while True:
        request, arrays = receive(requests)
        name = request["model"]
        # A hang that holds Python's lock would silence `_exit_with_client`, but not this.
        signal.alarm(request["patience"])
        if request["do"] == "load":
            models = {kept: models[kept] for kept in request["keep"]}
            models[name] = _load(module, _read(requests, request["bytes"]), request["plan"])
        elif request["do"] == "unload":
            models.clear()
        else:
            run = partial(_run, models[name], request["samples"], list(arrays.values()))
            if request["do"] == "start":
                started[name] = _thread(name).submit(run).result
            else:
                send(replies.write, *started.pop(name, run)())
                replies.flush()
            del run  # It would keep a model that is unloaded.
        signal.alarm(0)


@lru_cache(maxsize=2)
def _thread(name: str) -> Executor:
    """One for each copy of the model. LiteRT lets go of Python's lock while it computes."""
    from concurrent.futures import ThreadPoolExecutor

    # It works ahead, so it gives way to the client, which is judging the batch before.
    return ThreadPoolExecutor(1, name, initializer=os.nice, initargs=(5,))


def _load(module: Any, content: bytes, plan: Message) -> Loaded | str:
    try:
        # An engine that is not an interpreter brings a class of its own, with the same `run`.
        loaded: Loaded = getattr(module, "Loaded", Loaded)(module, content, plan)
        return loaded
    except Exception as error:
        return _refusal(error)


def _run(model: Loaded | str, samples: int, inputs: list[Array]) -> Answer:
    try:
        return ({"refused": model}, {}) if isinstance(model, str) else model.run(samples, inputs)
    except Exception as error:
        return {"refused": _refusal(error)}, {}


def _refusal(error: Exception) -> str:
    """A shortage of memory says nothing of the model, so it must not pass for a refusal."""
    if isinstance(error, MemoryError):
        sys.exit("There is not enough memory for this model and these samples.")
    return str(error) or type(error).__name__


def _exit_with_client() -> None:
    """Leave no process behind when the client dies or the connection drops in mid-inference."""
    hang_up = select.poll()
    hang_up.register(0, select.POLLHUP | getattr(select, "POLLRDHUP", 0))
    hang_up.poll()
    os._exit(0)


def _version(package: str) -> str:
    found = getattr(sys.modules[package], "__version__", None)
    return str(found or importlib.import_module("importlib.metadata").version(package))


def _machine() -> str:
    """32-bit Raspberry Pi OS often runs on a 64-bit kernel, whose name alone would mislead."""
    name = platform.machine()
    return f"{name} (32-bit)" if "64" in name and sys.maxsize < 1 << 32 else name


def main(module_name: str) -> None:
    replies = os.fdopen(os.dup(1), "wb", 1 << 16)
    os.dup2(2, 1)  # Whatever the runtime prints goes to the log, not into the stream.
    warnings.simplefilter("ignore")
    threading.Thread(target=_exit_with_client, daemon=True).start()
    module = importlib.import_module(module_name)
    info = {"version": _version(module_name.partition(".")[0]), "machine": _machine()}
    replies.write(GREETING)
    send(replies.write, info, {})
    replies.flush()
    _serve(module, sys.stdin.buffer, replies)


if __name__ == "__main__":
    main(sys.argv[1])
