"""Labels as people save them must give the classes that were written, or say what is wrong."""

import numpy as np
import pytest
from PIL import Image

from flatbuf.builder import GraphBuilder
from workbench.accuracy.labels.reading import class_folders, read_labels
from workbench.inputs.samples.files import load_samples
from workbench.inputs.samples.generated import GeneratedSamples
from workbench.inputs.scenario import Scenario
from workbench.support.errors import InputError

RIGHT = [2, 0, 1, 2]
FILES = ["a 1.npy", "a 2.npy", "a 10.npy", "b.npy"]


def graph(shape=(1, 2)):
    builder = GraphBuilder()
    return builder.model([builder.input("x", "float32", shape)]).graphs[0]


@pytest.fixture
def samples(tmp_path):
    (tmp_path / "x").mkdir()
    for name in FILES:
        np.save(tmp_path / "x" / name, np.zeros((1, 2), "f4"))
    return load_samples(graph(), [tmp_path / "x"])


@pytest.fixture
def read(tmp_path, samples):
    def labels(text, names=None, samples=samples):
        (tmp_path / "y.csv").write_text(text)
        (tmp_path / "names.txt").write_text(names or "")
        return read_labels(tmp_path / "y.csv", samples, 3, names and tmp_path / "names.txt")

    return labels


@pytest.mark.parametrize(
    "text",
    [
        "2\n0\n1\n2\n",
        "2 0 1 2",
        "[2, 0, 1, 2]\n",
        "[\n  2,\n  0,\n  1,\n  2\n]\n",
        "2.000000e+00\n0.000000e+00\n1.000000e+00\n2.000000e+00\n",
        "Label\r\n2\r\n0\r\n\r\n1\r\n2\r\n",
        "Test set of 2024\n\nLABEL\n2\n0\n1\n2\n",
        "digit\n2\n0\n1\n2\n",
        ",0\n17,2\n4,0\n9,1\n30,2\n",
        "id,digit\n1,2\n2,0\n3,1\n4,2\n",
        "0 0 1\n1 0 0\n0 1 0\n0 0 1\n",
        "b.npy,2\na 10.npy,1\nunused.npy,0\na 2.npy,0\na 1.npy,2\n",
        "b.npy 2\na 10.npy 1\na 2.npy 0\na 1.npy 2\n",
        "class;speaker;file\n2;7;B.WAV\n1;7;a 10.wav\n0;8;a 2.wav\n2;9;a 1.wav\n",
        "id\tlabel\nb\t2\na 10\t1\na 2\t0\na 1\t2\n",
        'path,label\n"C:\\x\\b.npy",2\ny/b.npy,0\nx/a 10.npy,1\nx/a 2.npy,0\nx/a 1.npy,2\n',
        "class_name,class_id\nup,2\nno,0\ngo,1\nup,2\n",
        "sea lion\ncat\ndog\nsea lion\n",
        "up\ngo\nno\nUP\n",
        "y\nw\nx\ny\n",
    ],
)
def test_a_table_gives_each_sample_its_class(read, text):
    assert read(text).classes.tolist() == RIGHT


@pytest.mark.parametrize("names", ["yes\nno\nbig cat\n", "0 Yes\n1 No\n2 big_cat\n"])
def test_names_take_the_order_of_the_classes_file(read, names):
    assert read("label\nbig cat\nyes\nno\nBig cat\n", names).classes.tolist() == RIGHT


def test_names_without_that_file_are_sorted_and_it_is_said(read):
    assert (
        'sorted order, as Keras and torchvision do: "a", "b", "c"' in read("c\na\nb\nc").notes[-1]
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("label\n", "holds no labels"),
        ("2\n0\n", "it has 2 labels, but there are 4 samples"),
        ("cat\ndog\nemu\n", "give the file as --classes"),
        ("1\n2\n3\n1\n", r"y.csv:3: the class 3 is out of range.*count from 1"),
        ("1\n-1\n0\n1\n", "y.csv:2: the class -1 is out of range"),
        ("1\n0.5\n0\n1\n", 'y.csv:2: "0.5" is not a class'),
        ("1\nN/A\n0\n1\n", 'y.csv:2: "N/A" is not a class'),
        ("cat\ndog\ncat\ndog\n", '2 different names, "cat", "dog", but the model has 3'),
        ("fold,digit\n1,2\n1,0\n0,1\n0,2\n", 'which of "fold", "digit" holds the classes'),
        ("b.npy,2\na 10.npy,1\na 2.npy,0\nc.npy,2\n", "no label for the sample .*a 1.npy"),
        ("b.npy,2\na 10.npy,1\na 2.npy,0\na 1.npy,2\nb.npy,1\n", "y.csv:5: .* another class"),
        ("b.npy,2\na 10.npy,\na 2.npy,0\na 1.npy,2\n", "y.csv:2: this line has 1 cell"),
    ],
)
def test_what_cannot_be_the_labels_is_refused_with_its_place(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_one_file_is_found_by_its_name(read, tmp_path):
    one = load_samples(graph(), [tmp_path / "x/b.npy"])

    assert read("a 1.npy,0\nb.npy,1\n", samples=one).classes.tolist() == [1]


def test_labels_for_all_the_samples_serve_the_first_few(read, tmp_path):
    first = load_samples(graph(), [tmp_path / "x"], limit=2)

    assert read("2\n0\n1\n2\n", samples=first).classes.tolist() == RIGHT[:2]
    with pytest.raises(InputError, match="3 labels"):
        read("2\n0\n1\n", samples=first)


@pytest.mark.parametrize(
    "array", [RIGHT, np.float32(RIGHT)[:, None], np.eye(3)[RIGHT], ["c", "a", "b", "c"]]
)
def test_an_array_may_hold_numbers_one_hot_rows_or_names(tmp_path, samples, array):
    np.save(tmp_path / "y.npy", array)

    assert read_labels(tmp_path / "y.npy", samples, 3).classes.tolist() == RIGHT
    assert read_labels(array, samples, 3).classes.tolist() == RIGHT


def test_scores_and_generated_samples_are_refused(samples):
    with pytest.raises(InputError, match=r"its shape is \[4,3\]"):
        read_labels(np.full((4, 3), 1 / 3), samples, 3)
    with pytest.raises(InputError, match="Add --input"):
        read_labels(RIGHT, GeneratedSamples(graph(), 4, 0), 3)


@pytest.mark.parametrize(
    ("folders", "expected"), [(["ant", "bee", "cow"], [0, 1]), (["1", "10", "2"], [1, 2])]
)
def test_class_folders_number_the_first_samples_as_they_do_all(tmp_path, folders, expected):
    for folder in folders:
        (tmp_path / folder).mkdir()
        Image.new("L", (2, 2)).save(tmp_path / folder / "0.png")
    images = load_samples(graph((1, 2, 2, 1)), [tmp_path], image_scale="0..1", limit=2)
    classes = 11 if "10" in folders else 3

    assert (
        read_labels(
            class_folders(Scenario(inputs=tmp_path), images), images, classes
        ).classes.tolist()
        == expected
    )
