"""The worker's side of `function.py`: it finds the registered function, and calls it."""

import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager, suppress
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from flatbuf.dtype import Array
from workbench.runtimes.catalog import open_runtime
from workbench.runtimes.function import Function, FunctionRuntime, Invoke, version_of
from workbench.support.errors import InputError, RuntimeFailure
from workbench.support.plugin_loading import Plugins, load_same

Message = dict[str, Any]

_version = cache(version_of)


class Loaded:
    """In place of the worker's class of this name. What it raises is a refusal.

    The engine sees the model only on the first run, so that a crash is blamed on the right one.
    """

    def __init__(self, module: object, content: bytes, plan: Message) -> None:
        self._content, self._plan = content, plan
        self._invoke: Invoke | None = None

    def run(self, samples: int, inputs: list[Array]) -> tuple[Message, dict[str, list[Array]]]:
        try:
            function = _registered(self._plan)
            answer = {"version": _version(function)}
            with _named(sys.modules[self._plan["module"]].__file__):
                results = [self._run(function, [x[k, ...] for x in inputs]) for k in range(samples)]
        except (RuntimeFailure, ImportError, InputError) as error:
            return {"absent": str(error)}, {}
        if problem := _unsendable(results):
            return answer | {"wrong": problem}, {}
        return answer, {str(at): list(each) for at, each in enumerate(zip(*results, strict=True))}

    def _run(self, function: Function, inputs: list[Array]) -> list[Array]:
        if self._invoke is None or self._plan["rebuild"]:
            with chdir(self._plan["folder"]):
                self._invoke = function.load(self._content)
        outputs = self._invoke(inputs)
        if not isinstance(outputs, list | tuple):
            raise RuntimeFailure(f"it must return a list of arrays, not {type(outputs).__name__}")
        return [np.array(output) for output in outputs]  # Copies: an engine may reuse its buffers.


def _registered(plan: Message) -> Function:
    """A plugin's runtime is registered here as it was in the workbench's own process."""
    runtime = None
    with suppress(InputError):
        runtime = open_runtime(plan["runtime"])
    if runtime is None:
        load_same(Plugins(files={at: bytes.fromhex(x) for at, x in plan["plugins"].items()}))
        import_module(plan["module"])
        runtime = open_runtime(plan["runtime"])
    assert isinstance(runtime, FunctionRuntime)
    return runtime.function


@contextmanager
def _named(file: str | None) -> Iterator[None]:
    """An engine may refuse with any error. A mistake in the function's own `file` is no refusal."""
    try:
        yield
    except (RuntimeFailure, ImportError, MemoryError, RuntimeError, ValueError):
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == file]
        place = f"{file}, line {lines[-1]}" if lines else file
        is_mistake = type(error).__module__ == "builtins" and frames[-1].filename in (
            file,
            __file__,
        )
        kind = RuntimeFailure if is_mistake else RuntimeError
        raise kind(f"{type(error).__name__}: {error} ({place})") from error


def _unsendable(results: Sequence[Sequence[Array]]) -> str | None:
    if len({tuple((x.dtype, x.shape) for x in outputs) for outputs in results}) > 1:
        return "its outputs change in number, type or shape from sample to sample"
    if any(x.dtype.kind not in "biufc" for x in results[0]):
        return "an output does not hold numbers"
    return None
