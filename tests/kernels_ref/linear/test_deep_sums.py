"""The float bound of a layer too deep for its worst case. LiteRT is the oracle."""

import numpy as np
import pytest

from flatbuf.dtype import DType
from tests.support import judging
from tests.support.one_operator import fits, nudged
from workbench.inputs.scenario import LITERT_PATHS
from workbench.synthetic.layers import Port, fully_connected, layer_model

DEPTH = 16384
NORMAL = np.random.default_rng(0).normal(size=(8, DEPTH))
LEVELS = np.linspace(0.1, 1, 8)[:, None]
WEIGHTS = {
    "normal": NORMAL,
    # The rest make roundings go the same way, or partial sums large.
    "equal": LEVELS * np.ones(DEPTH),
    "sorted": np.sort(NORMAL),
    "edge": LEVELS * np.repeat([1, -1], DEPTH // 2),
}


def layer(weights):
    floats = Port(DType.FLOAT32)
    geometry = fully_connected((1,), DEPTH, len(weights))
    return layer_model(geometry, floats, Port(DType.FLOAT32, data=weights), None, floats)


@pytest.mark.parametrize("runtime", LITERT_PATHS)
@pytest.mark.parametrize("kind", WEIGHTS)
def test_litert_stays_inside_the_bound(kind, runtime):
    x = np.float32([NORMAL[0], NORMAL[1].clip(0), np.full(DEPTH, 0.3), np.linspace(0, 1, DEPTH)])

    assert judging.judge(layer(WEIGHTS[kind]), runtime, {0: x[:, None]})[0].verdict == "within"


def test_one_weight_that_is_off_by_a_deviation_in_litert_is_caught():
    model = layer(NORMAL)

    assert not any(fits(model, nudged(model, 1, 1, at=at), samples=8) for at in range(5))
