"""`litert-gpu`: CompiledModel on the WebGPU accelerator, and a Vulkan device made of software."""

import os
import re
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

from workbench.inputs.job import Job
from workbench.runtimes.backends.compiled import compile_with, function
from workbench.runtimes.base import RuntimeInfo
from workbench.runtimes.black_box import RunBatch
from workbench.runtimes.environments.cache import Say, ready
from workbench.runtimes.environments.conda import conda_prefix, set_up_conda
from workbench.runtimes.failures import Refusal
from workbench.runtimes.function import FunctionRuntime, Invoke
from workbench.runtimes.logs import quoted
from workbench.support.errors import RuntimeFailure

_NAME = "litert-gpu"
IS_FLOAT32 = {_NAME: True, f"{_NAME}:fp16": False}
_PACKAGES = ("mesa-lavapipe=26.2.1", "libvulkan-loader=1.4.357.0")
_LOADER = "lib/libvulkan.so.1"
_WITH_CPU = "INFO: the CPU takes what the GPU does not"
_SHARES = re.compile(r"(\d+) operations will run on the GPU, and the remaining (\d+) operations")
_ADAPTER = re.compile(r"Selected adapter: (.*?), arch=.*adapterType=(.*)")


def _load(is_float32: bool, content: bytes) -> Invoke:
    from ai_edge_litert.compiled_model import GpuOptions, HardwareAccelerator, Options

    gpu, options = HardwareAccelerator.GPU, GpuOptions(enforce_f32=is_float32)
    try:
        return compile_with(Options(gpu, gpu_options=options), content)
    except RuntimeError:  # As an app would, leave to the CPU what the GPU lacks.
        invoke = compile_with(Options(gpu | HardwareAccelerator.CPU, gpu_options=options), content)
        print(_WITH_CPU, file=sys.stderr)
        return invoke


class _GpuRuntime(FunctionRuntime):
    def load(self, job: Job, info: RuntimeInfo, is_tapped: bool) -> RunBatch:
        if not is_tapped:
            info.delegated = frozenset(range(len(job.graph.ops)))
        return super().load(job, info, is_tapped)

    def variables(self) -> dict[str, str]:
        """The software device joins the machine's own, and WebGPU prefers a real one."""
        variables = super().variables()
        if prefix := conda_prefix(_NAME):
            added = {"VK_ADD_DRIVER_FILES": "share/vulkan/icd.d", "LD_LIBRARY_PATH": "loader"}
            for name, folder in added.items():
                paths = filter(None, (variables.get(name), str(prefix / folder)))
                variables[name] = os.pathsep.join(paths)
        return variables

    def read_log(self, log: str, info: RuntimeInfo) -> None:
        if "No adapters found" in log:
            raise RuntimeFailure(
                f"{self.name} finds no GPU. For one made of software, run: workbench setup {_NAME}"
            )
        if adapter := _ADAPTER.search(log):
            is_software = "Software" in adapter[2]
            label = "emulated" if is_software else "adapter"
            info.details = {label: f"{adapter[1]}{', a software GPU' * is_software}"}
        if _WITH_CPU in log:
            if not (shares := _SHARES.search(log)):
                raise Refusal(f"{self.name} fell back to the CPU:{quoted(log)}")
            on_gpu, left = map(int, shares.groups())
            info.delegated = None
            info.warnings = [
                f"{self.name}: the GPU ran {on_gpu} of {on_gpu + left} operators, and the CPU ran "
                "the rest. LiteRT does not say which."
            ]


def _set_up(say: Say) -> str:
    def link_loader(prefix: Path) -> None:
        """In a folder of its own, so that no other library is taken from the prefix."""
        (prefix / "loader").mkdir()
        (prefix / "loader" / Path(_LOADER).name).symlink_to(f"../{_LOADER}")

    prefix = set_up_conda(_NAME, _PACKAGES, _LOADER, say, link_loader)
    return ready(_NAME, prefix.parent, f"--runtime {_NAME}")


BACKENDS = tuple(
    replace(
        function(name, partial(_load, is_float32)).backend(_GpuRuntime),
        set_ups={_NAME: _set_up},
    )
    for name, is_float32 in IS_FLOAT32.items()
)
