import tracemalloc

import pytest

from flatbuf.dtype import DType
from flatbuf.errors import InputError
from flatbuf.model import Tensor
from workbench.inputs.samples.cells import rows
from workbench.inputs.samples.delimited import open_csv

EXPECTED = [[1.5, -2, 3], [4, 5, 0.25]]


@pytest.fixture
def read(tmp_path):
    def read(text, shape=(3,), encoding="utf-8"):
        (tmp_path / "a.csv").write_bytes(text.encode(encoding))
        stored = open_csv(tmp_path / "a.csv", Tensor("x", DType.FLOAT32, shape))
        return stored.rows(0, stored.shape[0])

    return read


@pytest.mark.parametrize(
    "text",
    [
        "1.5,-2,3\n4,5,0.25",
        "1.5,-2,3,4,5,2.5e-1,\n",
        "1.5\n-2\n3\n\n4\n5\n.25\n",
        "a,b,c\r\n1.5, -2, 3\r\n,,\r\n4, +5, 0.25\r\n",
        "My samples\n\na;b;c\r1,5;-2;3\r4;5;0,25\r",
        "sep=;\n1.5;\u22122;3\n4;5;\u00a00.25",
        "1.5\t-2\t3\n# a comment\n4\t5\t0.25",
        "  1.5 -2  3\n  4.0  5  0.25",
        '"a, in volts","b","c"\n"1,5","-2","3"\n"4","5","0,25"',
        ",0,1,2\n0,1.5,-2,3\n1,4,5,0.25",
        "```csv\n1.5,-2,3\n4,5,0.25\n```",
        "0,1,2\n1.5,-2,3\n4,5,0.25",
    ],
)
def test_dialects_give_the_same_samples(read, text):
    assert read(text).tolist() == EXPECTED


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-32", "cp1252"])
def test_encodings_give_the_same_samples(read, encoding):
    assert read("é,b,c\n1.5,-2,3\n4,5,0.25", encoding=encoding).tolist() == EXPECTED


def test_integers_stay_integers_and_one_sample_may_be_wrapped(read):
    values = read("0,1,2,3,\n4,5", (2, 3))
    assert (values.dtype, values.tolist()) == ("i8", [[[0, 1, 2], [3, 4, 5]]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b,c\n1,2,3\n4,x,6", ':3: value 2, "x", is not a number'),
        ("1,x,3\n4,5,6", ':1: value 2, "x"'),
        ("1,,3", "value 2 is empty"),
        ("1,2,3\n4,5\n6", ":2: this line has 2 values, but line 1 has 3"),
        ("7,1,2,3\n8,1,2,3\n9,1,2,3", "column of labels"),
        ("1,5\n2,5\n3,5", "decimal points, not commas"),
        ("1,234;2;3", "thousands separator"),
        ("1,5;1.000;3", "thousands separator"),
        ("1.500;2;3", "thousands separator"),
        ("#DIV/0!,2,3\n4,5,6", "is not a number"),
        ("#N/A\n1\n2\n3", "is not a number"),
        ("9007199254740993,1,2", "lose digits"),
        ("0x01,0x02,0x03\n1,2,3", '"0x01", is not a number'),
        ("1.5f\n1\n2\n3", '"1.5f", is not a number'),
        ("a,b,c\n", "no line of numbers"),
    ],
)
def test_what_could_be_misread_is_refused(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize(("cell", "mark"), [("{}.5", ","), ("{}.5", "  "), ('"{},5"', ",")])
def test_a_long_line_is_read_in_a_few_times_its_size(read, cell, mark):
    count = 100_000
    text = mark.join(cell.format(index % 97) for index in range(count))
    tracemalloc.start()
    values = read(text, (count,))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert values.tolist() == [[index % 97 + 0.5 for index in range(count)]]
    assert peak < 60 * count  # A string for each cell takes that much alone.
    with pytest.raises(InputError, match=f'value {count + 1}, "x"'):
        read(f"{text}{mark}x", (count,))


@pytest.mark.parametrize("text", ['"1,250.5",2,3', "1.250,5;2;3", "1\xa0250,5;2;3"])
def test_a_decimal_mark_shows_which_mark_separates_thousands(read, text):
    assert read(text).tolist() == [[1250.5, 2, 3]]


def test_a_row_of_0_1_2_below_a_header_is_a_sample(read):
    assert read("a,b,c\n0,1,2\n4,5,0.25").tolist() == [[0, 1, 2], [4, 5, 0.25]]
    assert read("My samples\n0,1,2\n4,5,0.25").tolist() == [[4, 5, 0.25]]


ROWS = [[1, -2, 3], [4, 5, 6]]


def read_named(tmp_path, text, shape=(3,), **options):
    (tmp_path / "a.csv").write_text(text, newline="")
    stored = open_csv(tmp_path / "a.csv", Tensor("x", DType.INT8, shape), names=["x"], **options)
    return stored.rows(0, stored.shape[0])


@pytest.mark.parametrize(
    "text",
    [
        "id,x0,x1,x2\n#1,1,-2,3\n#2,4,5,6\n",
        "id,x0,x1,x2\n# taken today, at 3, 4, or so\n#1,1,-2,3\n# 7,0,0,0\n//host/b,4,5,6\n",
        ",a,b,c\n#1,1,-2,3\n#2,4,5,6\n",
        "#,x2,x1,x0\n1,3,-2,1\n2,6,5,4\n",
        "x0,x1,x2\n1,-2,3\n#9,9,9\n4,5,6\n",
        "# x2,x1,x0\n3,-2,1\n6,5,4\n",
        "x2,x1,x0\nV,V,V\n3,-2,1\n6,5,4\n",
        "X2,X1,X0\n3,-2,1\n6,5,4\n",
        "X (2),X (1),X (0)\n3,-2,1\n6,5,4\n",
        "X0,X1,X2,x0,x1,x2\n0,0,0,1,-2,3\n0,0,0,4,5,6\n",
        "DATE,LABEL,X0,X1,X2\n2024-01-02,a,1,-2,3\n2024-01-03,b,4,5,6\n",
        "Sensor run 3\nlabel,x0,x1,x2\na,1,-2,3\nb,4,5,6\n",
        "label,x0,x1,x2\nwalk; slow,1,-2,3\nrun; fast,4,5,6\n",
        "label,x0,x1,x2\nwalk\tslow,1,-2,3\nrun|2,4,5,6\n",
        'label,x0,x1,x2\r\n"walk\r\n\r\n""slow""",1,-2,3\r\n5" step,4,5,6\r\n',
        "kind; long,x0,x1,x2\na,1,-2,3\nb,4,5,6\n",
        "label;x0;x1;x2\nwalk, slow;1;-2;3\nrun, fast;4;5;6\n",
        "label,x0,x1,x2\na,1,-2,3\nb,4,5,6\nTotal,5,3,9\n",
        "x0;x1;x2;label\n1;-2;3;a\n4;5;6;b\n5;3;9;SUMME:\n2,5;1,5;4,5;Average\n",
        ",0,1,2\n0,1,-2,3\n1,4,5,6\nTotal,5,3,9\n",
        "label,x0,x1,x2\ngood,1,-2,3\naverage,4,5,6\n",
    ],
)
def test_labels_ids_and_summaries_leave_the_samples_as_they_are(tmp_path, text):
    values = read_named(tmp_path, text)
    assert (values.dtype, values.tolist()) == ("i8", ROWS)


@pytest.mark.parametrize(
    ("text", "shape", "message"),
    [
        ("0,1,2\n1,-2,3\n4,5,6\n", (3,), ":1: .* header that pandas writes or a sample"),
        ("0,1\n0.5,2\n", (2,), ":1: .* header that pandas writes or a sample"),
        ("id,x0,x1,x2\na,1,2,3\nTotal,9,9,9\n", (3,), ':3: the row "Total" is not the sum'),
        ('id,x0,x1,x2\n"a,1,2,3\nb,4,5,6\n', (3,), ":2: a quotation mark opens a cell"),
        ("id,x0,x1,x2\n#1,1,x,3\nb,4,5,6\n", (3,), ':2: value 3, "x"'),
        ("#1,1,2,3\n#2,4,5,6\n", (3,), "starts with # is a comment, unless a header"),
        ("a,b,c\nNA,NA,NA\n4,5,6\n", (3,), ':2: value 1, "NA"'),
        ("1 2 3\n4,5,6\n7,8,9\n", (3,), ':1: value 1, "1 2 3"'),
    ],
)
def test_an_ambiguous_row_is_refused_by_its_line(tmp_path, text, shape, message):
    with pytest.raises(InputError, match=message):
        read_named(tmp_path, text, shape)


def test_the_count_of_values_tells_a_numbered_header_from_a_row(tmp_path):
    assert read_named(tmp_path, "0,1,2\n1,-2,3\n4,5,6\n", (2, 3)).tolist() == [ROWS]
    assert read_named(tmp_path, "0,1,2\n4,5,6\n", (2, 3)).tolist() == [[[0, 1, 2], [4, 5, 6]]]
    assert read_named(tmp_path, "0\n1\n-2\n3\n").tolist() == ROWS[:1]
    assert read_named(tmp_path, "0,1,2\n3,4,5\n").tolist() == [[0, 1, 2], [3, 4, 5]]


def test_stored_values_may_be_written_as_savetxt_writes_them(tmp_path):
    values = read_named(tmp_path, "1.2e+01 -3.0e+00 0.0e+00\n", stored=True)
    assert (values.dtype, values.tolist()) == ("i8", [[12, -3, 0]])
    assert read_named(tmp_path, "1.25e+01 -3 0\n", stored=True).dtype == "f8"


def test_rows_of_text_keep_their_spaces_and_line_numbers(tmp_path):
    (path := tmp_path / "a.csv").write_text('# labels\nfile,class\n\n#1.png,"a\nb"\n2.png,c; d\n')
    expected = [(2, ["file", "class"]), (4, ["#1.png", "a\nb"]), (6, ["2.png", "c; d"])]
    assert list(rows(path)) == expected
    path.write_text("golden retriever\ncat\n")
    assert list(rows(path)) == [(1, ["golden retriever"]), (2, ["cat"])]


@pytest.mark.parametrize(("last", "is_noted"), [("All,5,3,9", 1), (",5,3,9", 1), ("c,5,3,8", 0)])
def test_a_row_of_sums_under_an_unknown_label_is_not_read_in_silence(tmp_path, last, is_noted):
    (tmp_path / "a.csv").write_text(f"id,x0,x1,x2\na,1,-2,3\nb,4,5,6\n{last}\n")
    stored = open_csv(tmp_path / "a.csv", Tensor("x", DType.INT8, (3,)), names=["x"])

    assert stored.shape == (3, 3)
    assert sum("sum of the others" in note for note in stored.notes) == is_noted
