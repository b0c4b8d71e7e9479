"""Public networks on the other runtimes. The reference kernels must account for every bit."""

import json
import shlex
import subprocess
import sys

import pytest

from tests.support.judging import judge
from tests.support.needs import ROOT, corpus
from tests.support.runtimes import need_runtime
from tests.support.troubles import script
from workbench.runtimes.environments.boards import board_python, install_for_board
from workbench.runtimes.environments.tools import foreign_environment

pytestmark = pytest.mark.slow

RESNET = "mlperf-tiny/pretrainedResnet_quant"
MOBILENET = "tflite-micro/mobilenet_v2_quantized_1x3x224x224"
TINY = (RESNET, "mlperf-tiny/vww_96_int8", "mlperf-tiny/kws_ref_model", "mlperf-tiny/ad01_int8")
PATHS = ("", "-builtin", "-ref")
NATIVE = ("micro", *(f"tflite-runtime{path}" for path in PATHS))
EMULATED = tuple(f"litert{path}@qemu:{board}" for board in ("pi4", "pi5") for path in PATHS)
RUNS = [
    *((name, network) for name in (*NATIVE, *EMULATED) for network in (*TINY, MOBILENET)),
    ("micro", "tflite-micro/person_detect"),
    ("tensorflow", RESNET),
]


@pytest.mark.parametrize(("name", "network"), RUNS)
def test_nothing_is_unexplained_or_unchecked(name, network):
    samples = (1 if network == MOBILENET else 2) * (1 if name in EMULATED else 4)
    rows = judge(corpus(f"models/{network}.tflite"), need_runtime(name), samples=samples)
    assert len(rows) >= 10
    assert [(row.op_index, row.op, row.verdict, row.reason) for row in rows if not row.passed] == []


def test_the_package_installs_for_aarch64_and_runs_the_main_recipe_there(tmp_path):
    need_runtime("litert@qemu:pi4")
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    (wheel,) = tmp_path.glob("*.whl")
    install_for_board([str(wheel)], tmp_path / "site")
    # Without binfmt_misc the kernel cannot start an aarch64 Python, so workers go through QEMU too.
    python = script(tmp_path / "python", f'exec {shlex.join(board_python("pi4"))} "$@"')
    main = f"import sys; sys.executable = '{python}'; from workbench.cli.app import main; main()"
    done = subprocess.run(
        [python, "-c", main, "diff", "Quant_DepthwiseConv2D_I8_000", "--json=report.json"],
        cwd=tmp_path,
        env=foreign_environment() | {"PYTHONPATH": str(tmp_path / "site")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr + done.stdout
    runs = json.loads((tmp_path / "report.json").read_text())["runs"]
    assert [run["machine"] for run in runs] == ["aarch64"] * 3
    assert [run["operands"][-1]["verdict"] for run in runs] == ["explained", "explained", "exact"]
