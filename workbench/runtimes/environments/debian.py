"""Unpacking the distribution's Arm packages, without root and without touching the host's."""

import platform
import shutil
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from workbench.runtimes.environments.tools import run_tool
from workbench.support.errors import RuntimeFailure

# The host's hooks would run against the host's own state.
_NO_HOOKS = """
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
#clear APT::Architectures;
#clear DPkg::Post-Invoke;
"""

# Ubuntu serves Arm from another archive than the one that an x86 machine lists.
_UBUNTU_PORTS = (
    "deb [signed-by=/usr/share/keyrings/ubuntu-archive-keyring.gpg] "
    "http://ports.ubuntu.com/ubuntu-ports {suite} main universe\n"
)


def unpack_packages(packages: Sequence[str], architecture: str, sysroot: Path) -> None:
    """Unpack the packages and all that they depend on."""
    if not (shutil.which("apt-get") and shutil.which("dpkg-deb")):
        raise RuntimeFailure(
            "The emulated boards are built from Debian's or Ubuntu's packages, and this machine "
            "has no apt-get. Use a Debian container, or a real board through ssh:HOST."
        )
    with TemporaryDirectory(dir=sysroot.parent) as scratch:
        state = Path(scratch)
        apt = _private_apt(state, architecture)
        run_tool([*apt, "update"], f"fetch the lists of {architecture} packages")
        download = ["install", "--download-only", "--no-install-recommends", "--yes", *packages]
        run_tool([*apt, *download], f"download the {architecture} packages")
        for archive in sorted(state.glob("archives/*.deb")):
            run_tool(["dpkg-deb", "--extract", archive, sysroot], f"unpack {archive.name}")
    _merge_lib(sysroot)
    # Installing would link these through the alternatives, by scripts that are not run here.
    for name in ("blas", "lapack"):
        for library in sysroot.glob(f"usr/lib/*/{name}/lib{name}.so.3"):
            (library.parents[1] / library.name).symlink_to(f"{name}/{library.name}")


def _private_apt(state: Path, architecture: str) -> list[str]:
    for folder in ("lists/partial", "archives/partial"):
        (state / folder).mkdir(parents=True)
    (state / "status").touch()
    (state / "apt.conf").write_text(_NO_HOOKS)
    options = {
        "APT::Architecture": architecture,
        "APT::Architectures::": architecture,
        "Acquire::Languages": "none",
        "Dir::State": state,
        "Dir::State::status": state / "status",
        "Dir::Cache": state,
    }
    if codename := platform.freedesktop_os_release().get("UBUNTU_CODENAME"):
        sources = state / "sources.list"
        suites = (codename, f"{codename}-updates")
        sources.write_text("".join(_UBUNTU_PORTS.format(suite=suite) for suite in suites))
        options |= {"Dir::Etc::SourceList": sources, "Dir::Etc::SourceParts": "-"}
    settings = (f"--option={name}={value}" for name, value in options.items())
    return ["apt-get", "--quiet", f"--config-file={state / 'apt.conf'}", *settings]


def _merge_lib(sysroot: Path) -> None:
    """Make /lib a link to /usr/lib, as an installed system has it and newer packages assume."""
    lib = sysroot / "lib"
    if not lib.is_symlink():
        if lib.exists():
            shutil.copytree(lib, sysroot / "usr/lib", symlinks=True, dirs_exist_ok=True)
            shutil.rmtree(lib)
        lib.symlink_to("usr/lib")
