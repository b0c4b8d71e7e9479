"""Files are written by NumPy, safetensors and Pillow, and read back by our own readers."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from safetensors.numpy import save_file

from flatbuf.builder import GraphBuilder
from flatbuf.errors import InputError
from flatbuf.model import Quant
from flatbuf.tflite.reader import read_model
from tests.support.judging import tensors
from tests.support.needs import corpus
from workbench.inputs.samples.files import load_samples, samples_from_arrays

VALUES = np.arange(-12, 12, dtype="i1").reshape(4, 1, 2, 3)
HALVES = Quant.of(0.5, 3)
WRITERS = {
    "plain.npy": lambda path: np.save(path, VALUES),
    "fortran.npy": lambda path: np.save(path, np.asfortranarray(VALUES)),
    "big endian.npy": lambda path: np.save(path, VALUES.astype(">i4")),
    "batch.npy": lambda path: np.save(path, VALUES[:, 0]),
    "a=b.npz": lambda path: np.savez(path, x=VALUES, extra=np.array([{}])),
    "unnamed.npz": lambda path: np.savez(path, VALUES),
    "compressed.npz": lambda path: np.savez_compressed(path, x=VALUES),
    "größe.safetensors": lambda path: save_file({"a": np.ones(3), "x": VALUES}, path, {"k": "v"}),
    "raw.BIN": VALUES.tofile,
    "table.csv": lambda path: np.savetxt(path, VALUES.reshape(4, 6), "%d", ","),
}


def graph_of(dtype="int8", shape=(1, 2, 3), quant=HALVES, names=("x",)):
    builder = GraphBuilder()
    return builder.model([builder.input(name, dtype, shape, quant) for name in names]).graphs[0]


def loaded(*paths, graph=None, **options):
    samples = load_samples(graph or graph_of(), paths, **options)
    return samples.read(0, samples.count)[0]


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_gives_the_same_samples_in_any_order(name):
    WRITERS[name](name)
    samples = load_samples(graph_of(), [name])
    assert (samples.count, samples.seed) == (4, None)
    for start, stop in ((2, 4), (0, 3), (1, 2)):
        values = samples.read(start, stop)[0]
        assert (values.dtype, values.tolist()) == ("i1", VALUES[start:stop].tolist())


@pytest.mark.parametrize("shape", [(1, 2, 3), (2, 3), (1, 1, 2, 3)])
def test_the_sample_axis_is_optional(shape):
    np.save("a.npy", VALUES[0].reshape(shape))
    assert loaded("a.npy").tolist() == VALUES[:1].tolist()


def test_floats_are_quantized_as_litert_reference_quantize_does_it():
    real = np.array([[0.25, -0.25, 0.75, 1.3, -0.1, 7, 1e3, -66]], "f4")
    builder = GraphBuilder()
    x, y = builder.input("x", "float32", (8,)), builder.tensor("y", "int8", (8,), HALVES)
    builder.op("QUANTIZE", [x], [y])
    samples = samples_from_arrays(graph_of(shape=(8,)), {"x": real})
    assert (samples.read(0, 1)[0] == tensors(builder.model([y]), inputs={x: real})["y"]).all()
    assert "quantized to int8; 25% of the values were clipped" in samples.notes[0]


def test_stored_values_saved_as_floats_are_pointed_out():
    np.savetxt("a.csv", VALUES.reshape(4, 6) * 10)
    assert "save them as integers" in load_samples(graph_of(), ["a.csv"]).notes[1]


@pytest.mark.parametrize(
    ("dtype", "quant", "values", "message"),
    [
        ("int8", HALVES, np.ones((3, 2)), r"\[3, 2\], but .* takes \[1, 2, 3\].*another order"),
        ("int8", HALVES, np.ones(6), r"\[N, 1, 2, 3\] for N samples"),
        ("int8", HALVES, np.ones((0, 2, 3)), "no samples"),
        ("int8", HALVES, np.full((2, 3), 200, "u1"), "from 200 to 200.*takes -128 to 127"),
        ("int4", HALVES, np.full((2, 3), 8, "i1"), "takes -8 to 7"),
        ("int8", HALVES, np.full((2, 3), np.nan), "NaN"),
        ("int8", Quant.of(0), np.ones((2, 3)), "no usable scale"),
        ("int32", None, np.full((2, 3), 0.5), "whole numbers"),
        ("int64", None, np.full((2, 3), 2.0**63), "takes -9223372036854775808 to"),
        ("bool", None, np.full((2, 3), 2), "takes 0 to 1"),
        ("float16", None, np.full((2, 3), 1e9), "too large"),
        ("float32", None, np.full((2, 3), "a"), "holds <U1"),
        ("float32", None, np.full((2, 3), {}), "pickled"),
    ],
)
def test_a_wrong_shape_type_or_range_says_what_was_expected(dtype, quant, values, message):
    np.save("a.npy", values)
    with pytest.raises(InputError, match=rf"^a\.npy: .*{message}"):
        load_samples(graph_of(dtype, quant=quant), ["a.npy"])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.pkl", pickle.dumps([1]), "never loaded"),
        ("a.npy", pickle.dumps([1]), "never loaded"),
        ("a.npz", b"<html>", "HTML"),
        ("a.bin", b"version https://git-lfs.github.com/1", "Git LFS"),
        ("a.bin", bytes(7), "7 bytes, but .* takes 6"),
        ("a.bin", b"", "empty"),
        ("a.wav", bytes(6), "does not tell its format"),
        ("a.csv", b"1\0\0\0\2\0\0\0", "binary"),
    ],
)
def test_other_kinds_of_file_are_named(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        loaded(name)


def test_packed_bfloat16_and_string_values(tmp_path):
    (tmp_path / "a.bin").write_bytes(b"\x8f\x07\x21\x03")
    assert loaded("a.bin", graph=graph_of("int4", (3,))).tolist() == [[-1, -8, 7], [1, 2, 3]]
    header = json.dumps({"x": {"dtype": "BF16", "shape": [], "data_offsets": [0, 2]}}).encode()
    (tmp_path / "a.safetensors").write_bytes(
        len(header).to_bytes(8, "little") + header + b"\xc0\x3f"
    )
    assert loaded("a.safetensors", graph=graph_of("float32", (), None)).tolist() == [1.5]
    np.save("a.npy", ["é", "bc"])
    assert loaded("a.npy", graph=graph_of("string", (), None)).tolist() == ["é".encode(), b"bc"]


def test_several_inputs_by_name_alias_key_or_file_name(tmp_path):
    graph = graph_of(names=("a=1", "net/b:0"))
    (tmp_path / "folder").mkdir()
    np.save("folder/a=1.npy", VALUES)
    np.save("folder/net_b_0.npy", -VALUES)
    np.savez("both.npz", **{"a=1": VALUES, "second": -VALUES})
    for paths in (["a=1=folder/a=1.npy", "second=folder/net_b_0.npy"], ["both.npz"], ["folder"]):
        values = load_samples(graph, paths, aliases={"second": 1}).read(0, 4)
        assert (values[0] == VALUES).all() and (values[1] == -VALUES).all()


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        (["a.npy"], "has 2 inputs"),
        (["left=a.npy"], 'No samples were given for "right"'),
        (["rihgt=a.npy"], 'Did you mean "right"'),
        (["a.npz"], 'no array for the input "right". It has "rigth"'),
        (["left=a.npy", "left=a.npy", "right=a.npy"], '8 for "left", 4 for "right"'),
        (["n" * 300], "cannot read it"),
        (["left=gone.npy"], "gone.npy: no such file"),
    ],
)
def test_mistakes_with_several_inputs(paths, message):
    np.save("a.npy", VALUES)
    np.savez("a.npz", left=VALUES, rigth=VALUES)
    with pytest.raises(InputError, match=message):
        load_samples(graph_of(names=("left", "right")), paths)


def test_a_folder_is_read_in_natural_order(tmp_path):
    for number, sample in zip((1, 2, 10, 11), VALUES, strict=True):
        np.save(f"s{number}.npy", sample)
    for name in ("README.txt", ".DS_Store", "._s1.npy"):
        (tmp_path / name).write_text("other")
    assert (loaded(".") == VALUES).all()
    assert (loaded("s1*.npy", limit=2) == VALUES[[0, 2]]).all()
    assert load_samples(graph_of(), ["."]).notes == ('Not read in .: "README.txt".',)
    (tmp_path / "labels.csv").write_text("1")
    with pytest.raises(InputError, match="pattern"):
        loaded(".")


PIXELS = np.array([[[0, 51, 255], [255, 0, 102]]], "u1").repeat(5, axis=0)


@pytest.mark.parametrize(
    ("scale", "first"),
    [
        ("0..1", [0, 0.2, 1]),
        ("-1..1", [-1, -0.6, 1]),
        ("0..255", [0, 51, 255]),
        ("imagenet", [-0.485 / 0.229, -0.256 / 0.224, 0.594 / 0.225]),
    ],
)
def test_images_are_scaled_as_told_in_either_layout(scale, first):
    Image.fromarray(PIXELS).save("a.png")
    last = loaded("a.png", graph=graph_of("float32", (1, 5, 2, 3), None), image_scale=scale)
    planar = loaded("a.png", graph=graph_of("float32", (1, 3, 5, 2), None), image_scale=scale)
    assert last[0, 0, 0, 0] == pytest.approx(first)
    assert (planar == last.transpose(0, 1, 4, 2, 3)).all()


def test_images_are_never_scaled_or_resized_unasked():
    Image.fromarray(PIXELS).save("a.png")
    graph = graph_of(shape=(1, 4, 4, 1))
    with pytest.raises(InputError, match=r"--image-scale.*can hold -65\.5\.\.62"):
        loaded("a.png", graph=graph)
    with pytest.raises(InputError, match='cannot be "0-1"'):
        loaded("a.png", graph=graph, image_scale="0-1")
    with pytest.raises(InputError, match=r"is 2 × 5, but .* takes 4 × 4"):
        loaded("a.png", graph=graph, image_scale="0..1")
    notes = " ".join(load_samples(graph, ["a.png"], image_scale="0..1", resize_images=True).notes)
    assert "resized to 4 × 4" in notes and "RGB were converted to L" in notes


def test_sixteen_bit_and_rotated_images():
    exif = Image.Exif()
    exif[0x0112] = 6  # shown after a quarter turn clockwise
    Image.fromarray(np.array([[0, 13107, 0], [65535, 0, 0]], "u2")).save("a.png", exif=exif)
    values = loaded("a.png", graph=graph_of("uint8", (3, 2)), image_scale="bytes")
    assert values.tolist() == [[[255, 0], [0, 51], [0, 0]]]


def test_person_detect_tells_its_two_images_apart():
    model = corpus("models/tflite-micro/person_detect.tflite")
    graph = read_model(model.read_bytes(), "m").graphs[0]
    samples = load_samples(graph, [corpus("samples")], image_scale="bytes")
    scores = tensors(model, "ref", samples.read(0, 2))[graph.keys[graph.outputs[0]]]
    assert scores.argmax(axis=-1).ravel().tolist() == [0, 1]


@pytest.mark.parametrize("name", [*WRITERS, "a.png", "a.jpg", "a.tif"])
@settings(max_examples=40)
@given(random=st.randoms(use_true_random=True))
def test_a_damaged_file_gives_samples_or_a_message(tmp_path, name, random):
    WRITERS.get(name, Image.new("L", (3, 2)).save)(name)
    content = bytearray((tmp_path / name).read_bytes())
    for _ in range(random.randint(1, 3)):
        content[random.randrange(len(content))] = random.choice([0, 57, 255, random.randrange(256)])
    (tmp_path / name).write_bytes(content[: random.choice([None, random.randrange(len(content))])])
    try:
        assert loaded(name, image_scale="0..1").shape[1:] == (1, 2, 3)
    except InputError as error:
        assert name in str(error)


@pytest.mark.parametrize("stem", ["x{}", "x_{}", "x[{}]"])
def test_csv_columns_that_name_the_input_are_taken_by_their_numbers(stem):
    order = [1, 10, 11, 12, 2, 3, 4, 5, 6, 7, 8, 9]  # As sorting the names gives them.
    Path("a.csv").write_text(
        f"label,{','.join(map(stem.format, order))},t\ncat,{','.join(map(str, order))},0.5\n"
    )
    samples = load_samples(graph_of(shape=(3, 4)), ["a.csv"])
    assert samples.read(0, 1)[0].ravel().tolist() == list(range(1, 13))
    assert samples.notes[0].startswith('By their names, "x" took the columns')


def test_one_csv_file_feeds_the_inputs_that_its_header_names():
    graph = graph_of("float32", (1, 1), None, names=("age", "mass"))
    Path("a.csv").write_text(",mass,who,age\n0,70.5,ann,31\n1,80,bob,45\n")
    values = load_samples(graph, ["a.csv"]).read(0, 2)
    assert [values[index].ravel().tolist() for index in (0, 1)] == [[31, 45], [70.5, 80]]
    Path("a.csv").write_text("mass,age\n70.5,31\n80,5,45\n")
    with pytest.raises(InputError, match=":3: this line has more cells than the 2"):
        load_samples(graph, ["a.csv"])


def test_a_header_that_does_not_name_each_element_leaves_the_columns_in_order_and_says_so():
    Path("a.csv").write_text("z,y,x\n1,2,3\n4,5,6\n")
    samples = load_samples(graph_of(), ["a.csv"])
    assert samples.read(0, 1)[0].ravel().tolist() == [1, 2, 3, 4, 5, 6]
    assert samples.notes[0] == 'In the order of the file, "x" took the columns "z", "y", "x".'


def test_an_image_scale_with_three_dots_is_not_read_as_a_tenth():
    Image.new("L", (3, 2)).save("a.png")
    with pytest.raises(InputError, match="cannot be"):
        loaded("a.png", image_scale="0...1")


def test_arrays_saved_one_after_another_are_not_cut_to_the_first():
    with Path("a.npy").open("wb") as stream:
        np.save(stream, VALUES[0])
        np.save(stream, VALUES[1])
    with pytest.raises(InputError, match="several arrays"):
        loaded("a.npy")


def test_a_double_star_reaches_every_depth():
    Path("a/b").mkdir(parents=True)
    for name, sample in zip(("1.npy", "a/2.npy", "a/b/3.npy"), VALUES, strict=False):
        np.save(name, sample)
    assert loaded("**/*.npy").tolist() == VALUES[:3].tolist()


def test_dropped_frames_are_noted():
    first, second = (Image.new("L", (3, 2), grey) for grey in (0, 200))
    first.save("a.gif", save_all=True, append_images=[second])
    notes = load_samples(graph_of(), ["a.gif"], image_scale="0..1").notes
    assert any("several frames" in note for note in notes)
