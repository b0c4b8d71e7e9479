import subprocess

import pytest

from tests.support.runtimes import need_runtime
from workbench.runtimes.environments.boards import board_python

# AT_HWCAP is 16, and its bit 20 is the dot product; QEMU derives it from the CPU that it emulates.
QUESTION = """
import ctypes
print(ctypes.CDLL(None).getauxval(16) >> 20 & 1, int("asimddp" in open("/proc/cpuinfo").read()))
"""


@pytest.mark.slow
@pytest.mark.parametrize(("board", "has_dot_product"), [("pi4", "0"), ("pi5", "1")])
def test_the_cpuinfo_that_litert_reads_agrees_with_qemus_cpu(board, has_dot_product):
    need_runtime(f"litert@qemu:{board}")
    answer = subprocess.check_output([*board_python(board), "-c", QUESTION], text=True)
    assert answer.split() == [has_dot_product] * 2
