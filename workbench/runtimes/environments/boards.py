"""Raspberry Pis under QEMU: a sysroot for each architecture, and a view of it for each board."""

import platform
import shutil
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from workbench.runtimes.engines import LITERT, TFLITE_RUNTIME, Package
from workbench.runtimes.environments.cache import Say, cache_folder, contents, ensure, ready
from workbench.runtimes.environments.debian import unpack_packages
from workbench.runtimes.environments.pythons import (
    ENVIRONMENTS,
    PIP_INSTALL,
    new_environment,
    own_litert,
)
from workbench.runtimes.environments.tools import run_tool, succeeds
from workbench.support.errors import RuntimeFailure


@dataclass(frozen=True)
class System:
    machine: str
    """The name in wheels' tags, and of its folder in the cache."""
    qemu: str
    debian: str
    debs: tuple[str, ...]
    package: Package
    architecture: int


@dataclass(frozen=True)
class Board:
    title: str
    system: System
    cpu: str
    part: str
    features: str

    @property
    def package(self) -> Package:
        return self.system.package


_ARM64 = System("aarch64", "aarch64", "arm64", ("python3", "libstdc++6"), LITERT, 8)
# PyPI has neither LiteRT nor NumPy for 32-bit Arm.
_ARMHF = System("armv7l", "arm", "armhf", (*_ARM64.debs, "python3-numpy"), TFLITE_RUNTIME, 7)

_ARMV7 = "half thumb fastmult vfp edsp neon vfpv3 tls vfpv4 idiva idivt vfpd32 lpae evtstrm"
_ARMV8 = "fp asimd evtstrm crc32 cpuid"
_ARMV8_2 = f"{_ARMV8} aes pmull sha1 sha2 atomics fphp asimdhp asimdrdm lrcpc dcpop asimddp"
BOARDS = {
    "pi4": Board("Raspberry Pi 4", _ARM64, "cortex-a72", "0xd08", _ARMV8),
    "pi5": Board("Raspberry Pi 5", _ARM64, "cortex-a76", "0xd0b", _ARMV8_2),
    "armv7": Board("32-bit Raspberry Pi", _ARMHF, "cortex-a7", "0xc07", _ARMV7),
}


def board_python(name: str) -> list[str]:
    """The command that starts the board's Python. Without one, the failure says how to get it."""
    if contents(BOARDS[name].system.machine) is None:
        raise RuntimeFailure(f"qemu:{name} is not set up. Run: workbench setup qemu:{name}")
    return _python(name)


def set_up_board(name: str, say: Say) -> str:
    """The board gets the release that this machine has, so only the CPU differs."""
    system = BOARDS[name].system
    proof = [*_python(name), "-c", f"import {system.package.module}"]
    if system.package is LITERT:
        wheels = [own_litert()]
    else:
        wheels = [ENVIRONMENTS[system.package.name].requirements[0], "--no-deps"]
    wanted = [*system.debs, wheels[0]]

    def build(folder: Path) -> None:
        say(f"Unpacking {system.debian} Python in {folder}")
        unpack_packages(system.debs, system.debian, folder / "sysroot")
        for other, board in BOARDS.items():
            if board.system is system:
                _lay_out_board(board, folder / other)
        say(f"Installing {wheels[0]} for {system.machine}")
        install_for_board(wheels, folder / "sysroot/usr/lib/python3/dist-packages", name)
        run_tool(proof, f"import {system.package.distribution} under emulation")

    def works(folder: Path) -> bool:
        return contents(system.machine) == wanted and succeeds(proof)

    folder = ensure(system.machine, wanted, build=build, works=works, say=say)
    return ready(f"qemu:{name}", folder, f"--runtime {system.package.name}@qemu:{name}")


def install_for_board(requirements: list[str], target: Path, name: str = "pi4") -> None:
    """Unpack the wheels that pip would choose on the board into `target`."""
    machine = BOARDS[name].system.machine
    question = "import os,sys;print(sys.version_info[1],os.confstr('CS_GNU_LIBC_VERSION')[8:])"
    answer = run_tool([*_python(name), "-c", question], "start Python under emulation")
    python_minor, glibc_minor = map(int, answer.split())
    tags = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in range(17, glibc_minor + 1))]
    choice = ["--only-binary=:all:", f"--python-version=3.{python_minor}"]
    choice += (f"--platform={tag}_{machine}" for tag in reversed(tags))
    with TemporaryDirectory() as scratch:
        pip = new_environment(Path(scratch))  # Ours may have been installed without one.
        command = [str(pip), *PIP_INSTALL, *choice, f"--target={target}", *requirements]
        run_tool(command, f"install {requirements[0]} for {machine} and Python 3.{python_minor}")


def _python(name: str) -> list[str]:
    board = BOARDS[name]
    folder = cache_folder() / board.system.machine
    python = folder / "sysroot/usr/bin/python3"
    return [_qemu(board.system), "-cpu", board.cpu, "-L", str(folder / name), str(python), "-s"]


def _qemu(system: System) -> str:
    found = shutil.which(f"qemu-{system.qemu}-static") or shutil.which(f"qemu-{system.qemu}")
    if not found:
        on_linux = platform.system() == "Linux"
        raise RuntimeFailure(
            "QEMU is missing. Install it with: sudo apt-get install qemu-user-static"
            if on_linux
            else "The emulated boards need QEMU's user mode, which runs only on Linux."
        )
    return found


def _lay_out_board(board: Board, root: Path) -> None:
    """LiteRT picks kernels by what these files say, and crashes on an x86 machine's own."""
    cpus = root / "sys/devices/system/cpu"
    cpus.mkdir(parents=True)
    for state in ("possible", "present", "online"):
        (cpus / state).write_text("0\n")
    (root / "proc").mkdir()
    (root / "proc/cpuinfo").write_text(
        f"processor\t: 0\nFeatures\t: {board.features}\nCPU implementer\t: 0x41\n"
        f"CPU architecture: {board.system.architecture}\nCPU variant\t: 0x0\n"
        f"CPU part\t: {board.part}\nCPU revision\t: 3\n\n"
    )
    for shared in ("usr", "lib"):
        (root / shared).symlink_to(f"../sysroot/{shared}")
