import ast
import io
import struct
from pathlib import Path

import numpy as np
import pytest

from workbench.runtimes import worker

ARRAYS = {
    "int8": np.arange(-6, 6, dtype=np.int8).reshape(2, 2, 3),
    "scalars": np.array([1.5, np.inf], np.float32),
    "empty": np.empty((2, 0, 3), np.int64),
    "strided": np.arange(24, dtype=np.int16).reshape(2, 3, 4).transpose(0, 2, 1),
    "flags": np.array([[True], [False]]),
    "strings": np.array([[b"", b"nul\0\0"], [b"\xff", b"four"]], object),
    "string scalars": np.array([b"a", b"bc"], object),
}


def framed(arrays):
    stream = io.BytesIO()
    samples = {name: [x[k, ...] for k in range(len(x))] for name, x in arrays.items()}
    worker.send(stream.write, {"hello": "é"}, samples)
    return stream.getvalue()


def test_arrays_and_message_survive_the_pipe():
    message, arrays = worker.receive(io.BytesIO(framed(ARRAYS)))
    assert message == {"hello": "é"}
    assert list(arrays) == list(ARRAYS)
    for name, expected in ARRAYS.items():
        np.testing.assert_array_equal(arrays[name], expected, strict=True)


def test_an_array_on_the_wire_is_what_numpy_load_reads():
    frame = framed({"x": ARRAYS["strided"]})
    (header,) = struct.unpack_from("<I", frame)
    np.testing.assert_array_equal(np.load(io.BytesIO(frame[4 + header :])), ARRAYS["strided"])


def test_a_frame_cut_anywhere_is_never_taken_for_whole():
    frame = framed({name: ARRAYS[name] for name in ("strings", "int8")})
    for size in range(len(frame)):
        with pytest.raises((EOFError, ValueError)):
            worker.receive(io.BytesIO(frame[:size]))


def test_a_pickled_array_is_refused():
    frame, pickled = framed({"x": ARRAYS["int8"]}), io.BytesIO()
    np.save(pickled, np.array([{}], object), allow_pickle=True)
    with pytest.raises(ValueError, match="does not hold numbers"):
        worker.receive(io.BytesIO(frame[: frame.index(b"\x93NUMPY")] + pickled.getvalue()))


def test_the_worker_stands_alone_in_the_grammar_of_python_3_7():
    tree = ast.parse(Path(worker.__file__).read_text(), feature_version=(3, 7))
    imported = {node.module for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)}
    assert not {name.partition(".")[0] for name in imported} & {"workbench", "flatbuf"}
