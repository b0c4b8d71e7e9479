"""A slice of the benchmark: every kind of fault, in full and outputs-only dumps."""

import numpy as np
import pytest

from benchmarks import planted_faults
from tests.support import judging
from workbench.synthetic.case import draw_case

GENERATORS = "conv_int8 conv_float fully_connected_dynamic add softmax mean average_pool_2d gather"


@pytest.mark.slow
@pytest.mark.parametrize("generator", [*GENERATORS.split(), "lstm", "graph"])
def test_no_planted_fault_is_missed_and_no_healthy_engine_is_blamed(generator):
    number = 4 if generator == "graph" else 0  # The first graphs are too small for most faults.
    work = planted_faults.with_hidden_outputs(draw_case(generator, 0, number)).workload()
    tally, engines = planted_faults.Tally(), ("litert", *planted_faults.STRANGERS)
    with np.errstate(all="ignore"):
        planted_faults.plant_faults(work, tally, 15, np.random.default_rng(0))
        planted_faults.try_healthy(work, tally, list(map(judging.runtime, engines)))
    assert tally.total("unexplained") >= 8 and tally.total("passed") >= 3
    assert (tally.total("missed"), tally.total("false alarm")) == (0, 0)
