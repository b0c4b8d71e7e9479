"""Raspberry Pis under QEMU: one aarch64 sysroot, and a view of it with each board's CPU."""

import platform
import shutil
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from workbench.runtimes.engines import LITERT
from workbench.runtimes.environments.cache import Say, cache_folder, contents, ensure
from workbench.runtimes.environments.debian import unpack_arm64
from workbench.runtimes.environments.pythons import PIP_INSTALL, new_environment, own_litert
from workbench.runtimes.environments.tools import run_tool, succeeds
from workbench.support.errors import RuntimeFailure


@dataclass(frozen=True)
class Board:
    title: str
    cpu: str
    part: str
    features: str


_ARMV8 = "fp asimd evtstrm crc32 cpuid"
_ARMV8_2 = f"{_ARMV8} aes pmull sha1 sha2 atomics fphp asimdhp asimdrdm lrcpc dcpop asimddp"
BOARDS = {
    "pi4": Board("Raspberry Pi 4", "cortex-a72", "0xd08", _ARMV8),
    "pi5": Board("Raspberry Pi 5", "cortex-a76", "0xd0b", _ARMV8_2),
}

_NAME = "aarch64"
_PACKAGES = ("python3", "libstdc++6")
_PROOF = ("-c", f"import {LITERT.module}")


def board_python(board: str) -> list[str]:
    """The command that starts the board's Python. Without one, the failure says how to get it."""
    if contents(_NAME) is None:
        raise RuntimeFailure(f"qemu:{board} is not set up. Run: workbench setup qemu:{board}")
    return _python(board)


def set_up_board(board: str, say: Say) -> Path:
    """The board gets the release of LiteRT that this machine has, so only the CPU differs."""
    _qemu()
    litert = own_litert()

    def build(folder: Path) -> None:
        say(f"Unpacking arm64 Python in {folder}")
        unpack_arm64(_PACKAGES, folder / "sysroot")
        for name in BOARDS:
            _lay_out_board(folder, name)
        say(f"Installing {litert} for aarch64")
        install_for_board([litert], folder / "sysroot/usr/lib/python3/dist-packages")
        run_tool([*_python(board), *_PROOF], "import LiteRT under emulation")

    def works(folder: Path) -> bool:
        return litert in (contents(_NAME) or ()) and succeeds([*_python(board), *_PROOF])

    return ensure(_NAME, [*_PACKAGES, litert], build=build, works=works, say=say)


def install_for_board(requirements: list[str], target: Path) -> None:
    """Unpack the wheels that pip would choose on the board into `target`."""
    question = "import os,sys;print(sys.version_info[1],os.confstr('CS_GNU_LIBC_VERSION')[8:])"
    answer = run_tool([*_python("pi4"), "-c", question], "start Python under emulation")
    python_minor, glibc_minor = map(int, answer.split())
    tags = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in range(17, glibc_minor + 1))]
    choice = ["--only-binary=:all:", f"--python-version=3.{python_minor}"]
    choice += (f"--platform={tag}_aarch64" for tag in reversed(tags))
    with TemporaryDirectory() as scratch:
        pip = new_environment(Path(scratch))  # Ours may have been installed without one.
        command = [str(pip), *PIP_INSTALL, *choice, f"--target={target}", *requirements]
        run_tool(command, f"install {', '.join(requirements)} for aarch64")


def _python(board: str) -> list[str]:
    folder = cache_folder() / _NAME
    python = folder / "sysroot/usr/bin/python3"
    return [_qemu(), "-cpu", BOARDS[board].cpu, "-L", str(folder / board), str(python), "-s"]


def _qemu() -> str:
    found = shutil.which("qemu-aarch64-static") or shutil.which("qemu-aarch64")
    if not found:
        on_linux = platform.system() == "Linux"
        raise RuntimeFailure(
            "QEMU is missing. Install it with: sudo apt-get install qemu-user-static"
            if on_linux
            else "The emulated boards need QEMU's user mode, which runs only on Linux."
        )
    return found


def _lay_out_board(folder: Path, name: str) -> None:
    """LiteRT picks kernels by what these files say, and crashes on an x86 machine's own."""
    board, root = BOARDS[name], folder / name
    cpus = root / "sys/devices/system/cpu"
    cpus.mkdir(parents=True)
    for state in ("possible", "present", "online"):
        (cpus / state).write_text("0\n")
    (root / "proc").mkdir()
    (root / "proc/cpuinfo").write_text(
        f"processor\t: 0\nFeatures\t: {board.features}\nCPU implementer\t: 0x41\n"
        f"CPU architecture: 8\nCPU variant\t: 0x0\nCPU part\t: {board.part}\nCPU revision\t: 3\n\n"
    )
    for shared in ("usr", "lib"):
        (root / shared).symlink_to(f"../sysroot/{shared}")
