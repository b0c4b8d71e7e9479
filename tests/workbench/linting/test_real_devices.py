"""The devices' tables and the arena, held to the real runtimes."""

import re
import subprocess
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pytest

from flatbuf.builder import GraphBuilder
from flatbuf.errors import InputError
from flatbuf.tflite.options import builtin_codes
from flatbuf.versions import Release, first_release
from tests.support import device_faults, judging
from tests.support.linting import Q, layer, operator
from tests.support.needs import corpus
from tests.support.runtimes import need_runtime
from workbench.commands.lint import lint
from workbench.inputs.library import named_recipes
from workbench.inputs.scenario import Scenario
from workbench.inputs.targets import Target, load_target
from workbench.inputs.workload import prepare
from workbench.linting.devices import obstacles, parse_device, refusals
from workbench.linting.devices.names import NEWEST
from workbench.linting.footprint.estimate import footprint
from workbench.runtimes.environments.pythons import environment_python
from workbench.runtimes.environments.tools import foreign_environment
from workbench.support.errors import RuntimeFailure

pytestmark = pytest.mark.slow

RUNTIMES = {
    "micro": "micro",
    "compiled-model": "litert-compiled",
    **{f"tflite:{v}": f"tflite-runtime:{v}" for v in ("2.9", "2.11", "2.14")},
}

# single_slice runs only once its inputs are resized.
DISAGREEMENTS = {device: {"single_slice"} for device in RUNTIMES} | {
    "compiled-model": {
        "embedding_lookup",  # Our driver mends its signature, which an app would not.
        "Logistic_U8_000",  # XNNPACK refuses its zero point, as the rule zero-point-range says.
    }
}


def skipping():
    """A stride of 3 over 8 rows, with a filter of one row, leaves the last unread."""
    graph = GraphBuilder()
    x, y = graph.input("x", "float32", [1, 8, 4, 1]), graph.tensor("y", "float32", [1, 3, 4, 1])
    w, b = graph.constant("w", [[[[1.0], [2.0]]]]), graph.constant("b", [0.0])
    graph.op("CONV_2D", [x, w, b], [y], padding="SAME", stride_h=3)
    return graph.model([y])


@cache
def targets():
    files = [*corpus("models").glob("*/*.tflite"), *corpus("recipes").glob("*/test.recipe")]
    # These two read an operand that nothing writes, so no value is the right one.
    files = [file for file in files if file.parent.name not in ("Net_Dangle_001", "explicit_bool")]
    loaded = [load_target(target) for target in (*sorted(files), *named_recipes())]
    outside = replace(layer(), external_data=True)
    made = {"outside": outside, "per_channel": layer(w=Q([1, 2])), "skipping": skipping()}
    made |= {name: form.model for name, form in device_faults.FORMS.items()}
    return [*loaded, *(Target.of(model, name) for name, model in made.items())]


@cache
def outputs(target, runtime):
    """Of one sample, or the runtime's complaint."""
    workload = prepare(target, Scenario(samples=1), every_operand=False)
    try:
        with judging.runtime(runtime).open(workload.job) as session:
            values = session.run(workload.samples.read(0, 1), 1).values
    except RuntimeFailure as failure:
        return str(failure)
    return [values.get(index) for index in workload.job.graph.outputs]


def are_alike(given, known):
    if given is None or known is None:
        return False
    if known.dtype.kind != "f":
        return np.array_equal(given, known)
    # Outside a function's domain, old XNNPACK turns NaN into -inf.
    is_number = ~np.isnan(known)
    return np.allclose(given[is_number], known[is_number], 1e-4, 1e-5)


def is_right(target, runtime, is_suspect):
    """Judging is slow. It is spared where the outputs are LiteRT's, and lint has no doubt."""
    if isinstance(given := outputs(target, runtime), str):
        return False
    for path in ("litert", "litert-ref"):
        if not isinstance(known := outputs(target, path), str):
            if [np.shape(x) for x in given] != [np.shape(x) for x in known]:
                return False
            if not is_suspect and all(map(are_alike, given, known)):
                return True
    (run,) = judging.report(target, [runtime], samples=1).runs
    # Garbage that changes from run to run is unchecked.
    is_clean = run.verdict != "unexplained" and not (is_suspect and run.verdict == "unchecked")
    return run.status == "ok" and is_clean


@pytest.mark.parametrize("device", RUNTIMES)
def test_lint_agrees_on_what_loads_and_what_is_right(device):
    runtime, disagreements = need_runtime(RUNTIMES[device]), set()
    for target in targets():
        found = obstacles(target.model, parse_device(device))
        try:
            works = is_right(target, runtime, is_suspect=bool(found))
        except InputError:  # The reference kernels find it malformed.
            works = False
        # Micro pads this one with what its arena held, which is right only if that was zero.
        works &= (device, target.name) != ("micro", "SpaceToBatchND_003")
        if works == any(finding.severity == "error" for finding in found):
            disagreements.add(target.name)
    assert disagreements == DISAGREEMENTS[device]


@pytest.mark.parametrize("device", ["tflite:2.9", "tflite:2.11", "tflite:2.14"])
def test_what_is_said_to_be_refused_does_not_run(device):
    """Or a user would wait for an error that never comes."""
    runtime = need_runtime(RUNTIMES[device])
    refused = [target for target in targets() if refusals(target.model, parse_device(device))]
    assert len(refused) > 20
    ran = [target.name for target in refused if not isinstance(outputs(target, runtime), str)]
    assert ran == ["FullyConnected_004", "Slice_001"]  # Malformed, so an error for any device.


@pytest.mark.parametrize("release", ["2.9", "2.11", "2.14"])
def test_a_release_has_the_operator_versions_that_the_table_says(release):
    runtime, limit = need_runtime(f"tflite-runtime:{release}"), Release.parse(release)
    for code in builtin_codes():
        if first_release(code, 1) is None:
            continue
        had = [v for v in range(1, 20) if (first_release(code, v) or NEWEST) <= limit]
        lacking = max(had, default=0) + 1
        # The second operator ends the load, before any kernel sees these operands.
        graph = GraphBuilder()
        tensors = [graph.input("x", "float32", [1])]
        for version in (*had[-1:], lacking):
            tensors.append(graph.tensor(f"v{version}", "float32", [1]))
            graph.op(code, tensors[:1], tensors[-1:], version=version)
        said = outputs(Target.of(graph.model(tensors[-1:]), code), runtime)
        assert re.search(f"'{code}' version '{lacking}'|out of range", said), said


def test_the_arena_is_within_15_percent_of_micros_own_figure(tmp_path):
    need_runtime("micro")
    micro = parse_device("micro")
    chosen = [target for target in targets() if not obstacles(target.model, micro)]
    chosen = [target for target in chosen if not isinstance(outputs(target, "micro"), str)]
    for number, target in enumerate(chosen):
        (tmp_path / f"{number}.tflite").write_bytes(target.content)
    script = (
        "from tflite_micro.python.tflite_micro.runtime import Interpreter\n"
        f"for n in range({len(chosen)}):\n"
        "    Interpreter.from_file(f'{n}.tflite', arena_size=1 << 27).print_allocations()"
    )
    command = [environment_python("micro"), "-c", script]
    options = {"cwd": tmp_path, "env": foreign_environment(), "capture_output": True, "text": True}
    log = subprocess.run(command, **options, check=True).stderr
    figures = map(int, re.findall(r"Arena allocation total (\d+)", log))
    errors = {
        target.name: abs(footprint(target.model, 0).arena_bytes / figure - 1)
        for target, figure in zip(chosen, figures, strict=True)
    }
    assert len(errors) > 400
    assert {name: error for name, error in errors.items() if error > 0.15} == {}


def test_vela_places_resnet_on_the_npu_and_its_figures_meet_the_budget():
    need_runtime("vela")
    file = corpus("models/mlperf-tiny/pretrainedResnet_quant.tflite")
    report = lint(file, devices="ethos-u55-128", max_arena=50_000)
    (device,) = report.devices
    npu = device.npu
    assert (npu.npu_operators, npu.cpu_operators) == (16, 0)
    # As Vela prints them when it is run by hand.
    assert (round(npu.sram_bytes / 1024, 1), npu.cycles) == (50.6, 201_747)
    assert [f.rule for f in report.findings if f.device] == ["device-fit"]
    assert device.resolver[1:] == ["resolver.AddEthosU();"]


def test_what_vela_leaves_to_the_cpu_has_its_reason_and_must_run_on_micro():
    need_runtime("vela")
    file = corpus("models/ai-edge-quantizer/partly_quantized_mnist.tflite")
    found = [f for f in lint(file, devices="ethos-u55-128").findings if f.device]
    assert [(f.op_index, f.op) for f in found if f.severity == "error"] == [(6, "FULLY_CONNECTED")]
    on_cpu = {f.op_index: f.message for f in found if f.figures["outcome"] == "cpu"}
    assert sorted(on_cpu) == [0, 1, 2, 3, 5, 6, 7]
    assert "unsupported DataType Float32" in on_cpu[7]


ONE_INPUT = """
    ABS CEIL COS ELU EXP FLOOR GELU HARD_SWISH LEAKY_RELU LOCAL_RESPONSE_NORMALIZATION LOG NEG RELU
    RELU6 RELU_0_TO_1 RELU_N1_TO_1 ROUND RSQRT SIGN SIN SQRT SQUARE ZEROS_LIKE
"""
TWO_INPUTS = """
    ADD ADD_N ATAN2 BATCH_MATMUL DIV FLOOR_DIV FLOOR_MOD MUL POW PRELU SQUARED_DIFFERENCE SUB
"""


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "int32", "int64", "float32"])
def test_the_types_that_litert_refuses_are_obstacles(dtype):
    grid, shape = Q(2**-5) if dtype in ("int8", "uint8", "int16") else None, (1, 4, 4, 4)
    make = partial(operator, y=grid, dtype=dtype, shape=shape)
    models = [
        *(make(code, [grid]) for code in ONE_INPUT.split()),
        *(make(code, [grid, grid]) for code in TWO_INPUTS.split()),
        *(make(code, [grid], block_size=1) for code in ("DEPTH_TO_SPACE", "SPACE_TO_DEPTH")),
        *(make(code, [grid], padding="VALID") for code in ("AVERAGE_POOL_2D", "MAX_POOL_2D")),
        *(make(code, [grid, [0]], keep_dims=True) for code in ("MEAN", "REDUCE_PROD")),
        *(make(code, [grid, [4, 4]]) for code in ("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")),
        make("ARG_MAX", [grid, [0]], y=None, y_type="int32", out=shape[1:], output_type="INT32"),
        make("CUMSUM", [grid, 1]),
    ]
    for model in models:
        (graph,) = model.graphs
        inputs = {index: np.full((1, *shape), 2, dtype) for index in graph.inputs}
        (run,) = judging.report(model, ["litert"], inputs).runs
        is_refused = bool(refusals(model, parse_device("tflite")))
        assert is_refused == (run.status == "failed"), graph.ops[0].code
