"""What a user is told about operands that do not fit, or that have no answer."""

import numpy as np
import pytest

from kernels_ref.errors import InvalidOperator, Unsupported
from tests.support.elementwise import case, outcome

ROWS = np.ones((2, 3), np.float32)
BYTES = np.array([-1, 0, 1], np.int8)
WHOLE = BYTES.astype(np.int32)

INVALID = [
    (
        case("ADD", [ROWS, ROWS.T], shape=(2, 3)),
        r'"x0" \[2, 3\] and "x1" \[3, 2\] do not broadcast',
    ),
    (case("MUL", [(BYTES, 1, 0), ROWS], (1, 0)), '"x0" is int8, but "x1" is float32'),
    (case("SELECT", [BYTES > 0, ROWS, ROWS], dtype="float32"), "SELECT_V2 broadcasts"),
    (case("SOFTMAX", [np.ones((), np.float32)]), "is a scalar"),
]
UNCHECKED = [
    (case("ADD", [BYTES, BYTES]), '"x0" has no scale'),
    (case("ADD", [(BYTES, 1, 0), (BYTES, 1, 0)], (0, 0)), '"y" has a scale of zero'),
    (case("QUANTIZE", [ROWS], (0, 0), dtype="int8"), '"y" has a scale of zero'),
    (case("QUANTIZE", [ROWS * np.nan], (1, 0), dtype="int8"), "holds NaN"),
    (case("DIV", [(BYTES, 1, 0), (BYTES, 1, 1)], (1, 0)), "holds its zero point"),
    (case("FLOOR_MOD", [WHOLE, WHOLE]), "holds a zero"),
    (case("POW", [WHOLE, WHOLE]), "holds a negative value"),
    (case("RSQRT", [(BYTES, 1, 0)], (1, 0)), "has no square root"),
    (case("HARD_SWISH", [(BYTES, 1, 0)], (0.001, 0)), "128 times"),
    (case("CAST", [ROWS], dtype="string"), "no reference kernel for string"),
]


@pytest.mark.parametrize(("example", "message"), INVALID, ids=[text for _, text in INVALID])
def test_operands_that_contradict_each_other_are_refused(example, message):
    with pytest.raises(InvalidOperator, match=message):
        outcome(example)


@pytest.mark.parametrize(("example", "reason"), UNCHECKED, ids=[text for _, text in UNCHECKED])
def test_what_has_no_answer_is_unchecked_with_the_reason(example, reason):
    with pytest.raises(Unsupported, match=reason):
        outcome(example)
