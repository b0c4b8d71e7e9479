"""The probe, against runtimes whose arithmetic is planted and against real ones."""

import platform

import pytest

from kernels_ref.arithmetic import Arithmetic
from tests.support.cli import workbench
from tests.support.judging import runtime
from tests.support.runtimes import need_runtime
from workbench.commands.probe.probing import probe
from workbench.commands.probe.regenerate import SHIPPED
from workbench.commands.probe.series.parts import class_of
from workbench.runtimes.failures import Crash, Refusal, Timeout
from workbench.runtimes.profiles.profile import load_profile
from workbench.runtimes.reference import ReferenceRuntime
from workbench.support.errors import InputError, RuntimeFailure
from workbench.synthetic.case import Case
from workbench.synthetic.ties import near_ties, tie_geometry

LAYERS = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="describes x86 builds")


def entries(profile):
    return {entry.op_class.label: entry for entry in profile.entries}


def planted(arithmetic):
    return ReferenceRuntime("planted", lambda step, outcome: arithmetic)


class Troubled(ReferenceRuntime):
    """Has trouble with the models whose input is of one of the given types."""

    def __init__(self, **troubles):
        super().__init__("troubled")
        self.troubles = troubles

    def open(self, job):
        if trouble := self.troubles.get(job.graph.tensors[0].dtype):
            raise trouble
        return super().open(job)


@pytest.mark.parametrize(
    ("operator", "label", "arithmetic"),
    [
        ("DEPTHWISE_CONV_2D", "int8", Arithmetic("fp64")),
        ("DEPTHWISE_CONV_2D", "uint8", Arithmetic("single24")),
        ("DEPTHWISE_CONV_2D", "int8 per-channel", Arithmetic("single", "fp32", 4, "channels")),
        ("DEPTHWISE_CONV_2D", "int8 per-channel", Arithmetic("fp32", "double", 32, "elements")),
        ("DEQUANTIZE", "uint8 to float32", Arithmetic("double", "offset_last", 16, "channels")),
        ("PRELU", "int16", Arithmetic("double_m32")),
    ],
)
def test_the_probe_finds_planted_arithmetic_and_nothing_else(operator, label, arithmetic):
    entry = entries(probe(planted(arithmetic), [operator]))[label]
    assert entry.fits == [arithmetic]
    assert entry.rivals["double"] > 0


def test_a_width_that_no_vector_has_is_left_unexplained():
    entry = entries(probe(planted(Arithmetic("double", "fp32", 50)), ["depth*"]))["int8"]
    assert (entry.fits, entry.closest) == ([], Arithmetic("double"))


def test_a_refusal_and_a_crash_are_recorded_and_the_rest_go_on():
    troubled = Troubled(int8=Refusal("troubled refused it:\n  no"), uint8=Crash("troubled died"))
    found = entries(probe(troubled, ["average*"]))
    assert {label: entry.failure for label, entry in found.items()} == {
        "int8": "refused it: no",
        "uint8": "died",
        "int16": None,
    }
    assert [entry.fits for entry in found.values()] == [[], [], [Arithmetic()]]


@pytest.mark.parametrize(
    ("trouble", "message"),
    [
        (Refusal("no"), "No probe ran"),
        (RuntimeFailure("gone"), "^gone"),
        (Timeout("hung"), "^hung"),
    ],
)
def test_a_runtime_that_runs_nothing_is_a_failure(trouble, message):
    with pytest.raises(RuntimeFailure, match=message):
        probe(Troubled(int8=trouble, uint8=trouble, int16=trouble), ["average*"])


def test_an_unknown_operator_gets_a_hint():
    with pytest.raises(InputError, match="CONV_2D"):
        probe(runtime("ref"), ["conv2d"])


def test_the_command_prints_the_table_and_saves_a_profile_that_predicts(tmp_path):
    path = tmp_path / "board.json"
    done = workbench("probe", "--runtime", "litert-builtin", "--only", "depth*", "-o", path)
    assert "double_up+double per 8 channels" in done.stdout
    compared = (
        "diff",
        "Quant_DepthwiseConv2D_I8_000",
        "--against=litert-builtin",
        "--require=exact",
    )
    assert "may be wrong" not in workbench(*compared, f"--runtime=profile:{path}").stderr
    workbench(*compared, "--runtime=ref", expect=1)


def test_a_missing_runtime_is_exit_3_and_leaves_no_file(tmp_path):
    workbench("probe", "--runtime", f"litert@venv:{tmp_path}", "-o", tmp_path / "p.json", expect=3)
    assert not list(tmp_path.iterdir())


def _split(channels, pixels):
    return ["double_up"] * (channels - channels % 8) + ["double"] * (channels % 8)


def _by_shape(channels, pixels):
    return ["double_up" if pixels == 1 and channels > 3 else "single"] * channels


BOARDS = ("@qemu:pi4", "@qemu:pi5")
MEASURED = {
    **{f"litert-ref{place}": ("double", "double", "fp64") for place in ("", *BOARDS)},
    "litert-builtin": ("double_up", _split, "double_up"),
    **{f"litert-builtin{place}": (_by_shape, _split, _by_shape) for place in BOARDS},
    **{f"litert{place}": ("fp32",) * 3 for place in ("", *BOARDS)},
    "tflite-runtime": ("double_up", "double", "double_up"),
    "tflite-runtime-builtin": ("double_up", "double", "double_up"),
    "tflite-runtime-ref": ("double",) * 3,
    "micro": ("double",) * 3,
}
"""int8 per-channel layers, measured apart from this code: a rule, or each channel's by shape."""


@pytest.mark.slow
@on_x86
@pytest.mark.parametrize("name", MEASURED)
def test_the_probe_reproduces_the_independently_measured_table(name):
    found = {e.op_class: e for e in probe(runtime(need_runtime(name)), LAYERS).entries}
    for code, cell in zip(LAYERS, MEASURED[name], strict=True):
        for channels, side in ((c, side) for c in (3, 64, 67) for side in (1, 6)):
            (fit,) = found[
                class_of(Case(*near_ties(tie_geometry(code, channels, (side, side)))))
            ].fits
            cut = fit.cut((channels,))
            assert fit.axis == "channels"
            by_channel = [fit.rule] * cut + [fit.leftover] * (channels - cut)
            assert by_channel == (cell(channels, side**2) if callable(cell) else [cell] * channels)


@pytest.mark.slow
@on_x86
@pytest.mark.parametrize("name", ["x86", "pi4-builtin"])
def test_a_fresh_probe_agrees_with_the_shipped_profile(name):
    def findings(profile):
        # Which probes separate a `libm` rule from its twin depends on this machine's C library.
        return {
            entry.op_class: (entry.fits, entry.failure is None)
            for entry in profile.entries
            if not any("libm" in rule for rule in (*entry.rivals, *(x.rule for x in entry.fits)))
        }

    fresh, shipped = probe(runtime(need_runtime(SHIPPED[name]))), load_profile(name)
    assert [e.op_class for e in fresh.entries] == [e.op_class for e in shipped.entries]
    assert findings(fresh) == findings(shipped)
