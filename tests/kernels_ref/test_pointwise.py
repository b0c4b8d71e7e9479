"""Table lookup and stacked samples. The oracle is each formula, evaluated plainly."""

import numpy as np
import pytest

from kernels_ref.executor import Executor
from kernels_ref.fast.pieces import pieces_of
from kernels_ref.notebook import notebook
from tests.support.elementwise import case, every, outcome
from tests.support.generators import ELEMENTWISE
from workbench.synthetic.case import draw_case

RNG = np.random.default_rng(0)
I8, U8, I16 = (RNG.permutation(every(dtype)) for dtype in (np.int8, np.uint8, np.int16))

LARGE = {
    "int8 pairs": case("SUB", [(I8[:, None], 0.1, 3), (I8, 0.3, -7)], (0.4, 1)),
    "uint8 pairs": case("MUL", [(U8, 0.1, 3), (U8[:, None], 0.03, 200)], (0.3, 128)),
    "broadcast scalar": case("ADD", [(I8[0], 0.1, 3), (np.tile(I8, 300), 0.3, 0)], (0.4, 1)),
    "strided": case("ADD", [(np.tile(I8, (67, 1)).T, 0.1, 3), (I8[:67], 0.3, 0)], (0.4, 1)),
    "int8": case("LOG", [(I8, 0.03, -3)], (0.02, 0)),
    "int16": case("GELU", [(I16, 1e-4, 0)], (1e-4, 0)),
}


@pytest.mark.parametrize("name", LARGE)
def test_a_table_gives_what_the_plain_formula_gives(name):
    def everything():
        (result,) = outcome(LARGE[name]).results
        ideal = result.ideal_pieces(pieces_of(result.baseline.size, result.baseline.shape[-1]))
        return [*map(result.under, result.rules), np.concatenate(list(ideal))]

    with np.errstate(all="ignore"):
        looked_up = everything()
        with notebook() as notes:
            plain = everything()

    assert (dict(notes)["before the clamp"].shape) == plain[0].shape
    for ours, expected in zip(looked_up, plain, strict=True):
        np.testing.assert_array_equal(ours, expected, strict=True)


@pytest.mark.parametrize("name", ELEMENTWISE)
def test_stacked_samples_give_what_each_gives_alone(name):
    for number in range(20):
        example = draw_case(name, 1, number)
        (y,) = example.model.graphs[0].outputs
        together = Executor(example.model).run(example.inputs, 3)
        alone = Executor(example.model).run({i: x[2:] for i, x in example.inputs.items()}, 1)

        assert together.missing == alone.missing
        if y in alone.values:
            np.testing.assert_array_equal(together.values[y][2:], alone.values[y], strict=True)
