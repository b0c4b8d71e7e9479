"""Types under a byte and beside float32. The oracle is LiteRT's reference kernels."""

import numpy as np
import pytest

from flatbuf.builder import GraphBuilder
from flatbuf.model import Quant
from tests.support import judging

VALUES = np.random.default_rng(0).normal(0, 1, (1, 5, 7)).astype(np.float32)


def verdicts(builder, output):
    return [row.verdict for row in judging.judge(builder.model([output]), inputs={0: VALUES})]


@pytest.mark.parametrize("quant", [Quant.of(0.3, 1), Quant.of(np.linspace(0.1, 0.7, 7), 0, 1)])
def test_dequantized_int4_weights_match_litert(quant):
    builder = GraphBuilder()
    x = builder.input("x", "float32", (5, 7))
    stored = builder.constant("stored", np.arange(35).reshape(5, 7) % 16 - 8, quant, "int4")
    weights, y = (builder.tensor(name, "float32", (5, 7)) for name in ("weights", "y"))
    builder.op("DEQUANTIZE", [stored], [weights])
    builder.op("MUL", [x, weights], [y])

    assert verdicts(builder, y) == ["exact"]


@pytest.mark.parametrize("narrow", ["float16", "bfloat16"])
def test_a_round_trip_through_16_bits_matches_litert(narrow):
    builder = GraphBuilder()
    x = builder.input("x", "float32", (5, 7))
    half, y = builder.tensor("half", narrow, (5, 7)), builder.tensor("y", "float32", (5, 7))
    builder.op("CAST", [x], [half])
    builder.op("CAST", [half], [y])

    # LiteRT's Python API cannot hand out bfloat16, so only the ends are compared.
    ours, litert = (
        judging.tensors(builder.model([y]), runtime, {0: VALUES})["y"]
        for runtime in ("ref", "litert-ref")
    )
    assert (ours == litert).all()
    assert (ours != VALUES).any()
