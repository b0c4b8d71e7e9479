import io
import os
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from flatbuf.errors import InputError
from workbench.inputs.samples.npz import NpzWriter
from workbench.inputs.samples.stored import open_keyed


def write(path, *batches):
    with NpzWriter(path) as out:
        for batch in batches:
            out.append(batch)


def test_numpy_reads_back_every_key_and_batch(tmp_path):
    keys = ["file", "allow_pickle", "a/b:0;c", "../up", "#3", "größe", "x.npy", "a\\b"]
    values = np.arange(24, dtype="i2").reshape(4, 2, 3).transpose(0, 2, 1)
    write(tmp_path / "a.npz", dict.fromkeys(keys, values[:3]), dict.fromkeys(keys, values[3:]))
    with np.load(tmp_path / "a.npz") as read:
        assert read.files == keys
        assert all(read[key].dtype == "i2" and (read[key] == values).all() for key in keys)
    assert all((a.rows(1, 9) == values[1:]).all() for a in open_keyed(tmp_path / "a.npz").values())


def test_strings_and_empty_arrays_need_no_pickle(tmp_path):
    batches = [{"s": np.array([s], object), "e": np.empty((1, 0))} for s in (b"a", b"", b"long")]
    write(tmp_path / "a.npz", *batches)
    with np.load(tmp_path / "a.npz", allow_pickle=False) as read:
        assert (read["s"].tolist(), read["e"].shape) == ([b"a", b"", b"long"], (3, 0))


def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path):
    (path := tmp_path / "a.npz").write_bytes(b"old")
    with pytest.raises(InputError, match=r"changes its shape from \[2\] to \[3\]"):
        write(path, {"x": np.ones((1, 2))}, {"x": np.ones((1, 3))})
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


def test_pipes_and_devices_can_be_written_to():
    write(Path(os.devnull), {"x": np.ones((1, 2))})
    reading, writing = os.pipe()
    write(Path(f"/dev/fd/{writing}"), {"x": np.arange(3)})
    os.close(writing)
    with os.fdopen(reading, "rb") as pipe:
        assert np.load(io.BytesIO(pipe.read()))["x"].tolist() == [0, 1, 2]


def test_memory_stays_far_below_the_size_of_the_file(tmp_path):
    batch = {"x": np.ones((1, 200_000), "i1")}
    tracemalloc.start()
    try:
        write(tmp_path / "a.npz", *[batch] * 100)
        stored = open_keyed(tmp_path / "a.npz")["x"]
        assert sum(int(stored.rows(k, k + 1).sum()) for k in range(100)) == 20_000_000
        assert tracemalloc.get_traced_memory()[1] < 5e6
    finally:
        tracemalloc.stop()
