"""Dumps that NumPy computed and wrote, judged through `diff`."""

import numpy as np
import pytest

from flatbuf.builder import GraphBuilder
from flatbuf.model import Quant
from tests.support.cli import workbench
from tests.support.troubles import chain, saved
from workbench.commands.diff import diff
from workbench.commands.run import run
from workbench.inputs.scenario import Scenario
from workbench.support.errors import InputError

NAMES = ("in:0", "block/add;1", "block/mul", "out")
X = np.arange(18, dtype=np.int32).reshape(3, 2, 3)
VALUES = (X, X + X, (X + X) * X, (X + X) * X + X)


@pytest.fixture
def model(tmp_path):
    graph = GraphBuilder()
    x = graph.input(NAMES[0], "int32", [2, 3])
    doubled, product, y = (graph.tensor(name, "int32", [2, 3]) for name in NAMES[1:])
    graph.op("ADD", [x, x], [doubled])
    graph.op("MUL", [doubled, x], [product])
    graph.op("ADD", [product, x], [y])
    return saved(graph.model([y]), tmp_path)


@pytest.fixture
def dump(tmp_path):
    def write(files):
        for name, values in files.items():
            path = tmp_path / "dump@1" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            text = "," if path.suffix == ".csv" else ""
            np.save(path, values) if path.suffix == ".npy" else values.tofile(path, text)
        return f"dump:{tmp_path / 'dump@1'}"

    return write


def by_index(*indices):
    return {f"{index}.bin": VALUES[index] for index in indices}


def verdicts(report):
    return [row.verdict for row in report.runs[0].produced]


@pytest.mark.parametrize(
    "spell",
    [
        lambda index, name: f"{index}.bin",
        lambda index, name: f"tensor_{index:03}.raw",
        lambda index, name: f"{name}.npy",
        lambda index, name: f"any#{index}.csv",
        lambda index, name: name.replace("/", "_").replace(":", "_") + ".dat",
        lambda index, name: f"{index + 7}_{name.replace('/', '_')}.npy",
    ],
)
@pytest.mark.parametrize("folder_per_sample", [False, True])
def test_files_are_found_by_index_or_name(model, dump, spell, folder_per_sample):
    files = {spell(index, name): VALUES[index] for index, name in enumerate(NAMES)}
    if folder_per_sample:
        files = {f"run/Result_{9 + k}/{file}": x[k] for file, x in files.items() for k in range(3)}
    report = diff(model, runtime := dump(files))
    assert (report.samples, report.seed, verdicts(report)) == (3, None, ["exact"] * 3)
    np.testing.assert_array_equal(run(model, runtime)["out"], VALUES[3], strict=True)


def test_what_run_all_writes_is_a_dump_and_one_moved_element_is_blamed_on_its_operator(tmp_path):
    recipe, path = "Quant_DepthwiseConv2D_I8_000", tmp_path / "all.npz"
    workbench("run", recipe, "--runtime=litert", "--samples=2", "--all", "-o", path)
    (row,) = diff(recipe, f"dump:{path}").runs[0].produced
    assert row.verdict == "explained"
    assert "fp32" in row.rules
    arrays = dict(np.load(path))
    arrays[row.key][1, 0, 5, 5, 5] ^= 1
    np.savez(path, **arrays)
    assert "unexplained" in workbench("diff", recipe, f"--runtime=dump:{path}", expect=1).stdout


def test_a_gap_is_judged_with_the_operator_after_it(model, dump):
    report = diff(model, dump({**by_index(0, 2, 3), "notes.bin": X, "77.bin": X}))
    assert verdicts(report) == ["unchecked", "exact", "exact"]
    assert "the dump does not hold it" in report.runs[0].produced[0].reason
    assert report.runs[0].produced[1].accumulated.mismatches == 0
    assert any('"77.bin", "notes.bin"' in warning for warning in report.warnings)
    assert report.passed


def test_an_operand_that_stops_early_is_unchecked(model, dump):
    report = diff(model, dump({**by_index(0, 1, 2), "3.bin": VALUES[3][:2]}))
    assert verdicts(report) == ["exact", "exact", "unchecked"]
    assert "only 2 of its 3 samples" in report.runs[0].produced[2].reason


def test_without_the_input_nothing_is_judged_on_a_made_up_one(tmp_path, dump):
    graph = GraphBuilder()
    x = graph.input("x", "int32", [2, 3])
    doubled, y = graph.tensor("doubled", "int32", [2, 3]), graph.tensor("y", "int32", [2, 3])
    graph.op("ADD", [x, x], [doubled])
    graph.op("ADD", [doubled, doubled], [y])
    report = diff(saved(graph.model([y]), tmp_path), dump({"1.bin": 2 * X, "2.bin": 4 * X}))
    assert verdicts(report) == ["unchecked", "exact"]
    assert [row.accumulated for row in report.runs[0].produced] == [None, None]


def test_input_supplies_what_the_dump_lacks(model, dump, tmp_path):
    np.save(tmp_path / "x.npy", X)
    given = Scenario(inputs=[tmp_path / "x.npy"])
    assert verdicts(diff(model, dump(by_index(1, 2, 3)), given)) == ["exact"] * 3
    assert verdicts(diff(model, dump(by_index(0)), given)) == ["exact"] * 3


def test_flat_arrays_and_wider_integers_are_taken(model, dump):
    files = {f"{i}.npy": x.reshape(3, 6).astype(np.int64) for i, x in enumerate(VALUES)}
    assert verdicts(diff(model, dump(files))) == ["exact"] * 3


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"1.bin": X.ravel()[:-1]}, "takes 24 for each sample"),
        ({"1.npy": X.astype(np.float32)}, "without dequantizing"),
        ({"1.npy": X.astype(np.int64) << 40}, "it holds values from"),
        ({"1.npy": X.reshape(3, 3, 2)}, r"its shape is \[3, 3, 2\]"),
        ({"1.bin": X, "tensor_1.npy": X}, "both stand for"),
        ({"1.bin": np.tile(X, 4)}, "3 samples of the input"),
    ],
)
def test_a_bad_file_is_named(model, dump, files, message):
    with pytest.raises(InputError, match=message):
        diff(model, dump(by_index(0) | files))


def test_a_dump_of_another_model_or_none(model, dump, tmp_path):
    with pytest.raises(InputError, match=r'no operand of this model. It has "other.npy"'):
        diff(model, dump({"other.npy": X}))
    with pytest.raises(InputError, match="cannot read it"):
        diff(model, f"dump:{tmp_path}/absent.npz")


def test_two_dumps_of_different_samples_cannot_be_compared(tmp_path):
    for number in (1, 2):
        np.savez(tmp_path / f"{number}.npz", x=np.full((2, 3), number, np.float32))
    with pytest.raises(InputError, match="differs from the one"):
        diff(saved(chain(), tmp_path), [f"dump:{tmp_path}/{number}.npz" for number in (1, 2)])


@pytest.mark.parametrize(
    ("file", "convert", "message"),
    [
        ("0.raw", lambda x: (x + np.float32(3)) * np.float32(0.02), "float32 values"),
        ("0.raw", lambda x: x.astype("f4"), "float32 values"),
        ("0.npy", lambda x: x.view("u1") ^ 128, "holds uint8"),
    ],
    ids=["dequantized", "widened", "shifted"],
)
def test_values_in_another_type_are_refused_and_not_blamed(dump, tmp_path, file, convert, message):
    graph = GraphBuilder()
    x = graph.input("x", "int8", [64], Quant.of(0.02, -3))
    graph.op("RELU", [x], [y := graph.tensor("y", "int8", [64], Quant.of(0.02, -3))])
    model = saved(graph.model([y]), tmp_path)
    stored = np.random.default_rng(0).integers(-128, 128, (4, 64), np.int8)
    assert diff(model, dump({"0.raw": stored, "1.raw": stored.clip(-3)})).passed
    (tmp_path / "dump@1/0.raw").unlink()
    with pytest.raises(InputError, match=message):
        diff(model, dump({file: convert(stored)}))
