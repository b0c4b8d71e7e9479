import numpy as np
import pytest

from kernels_ref.errors import InvalidOperator
from kernels_ref.layout.windows import Span, Window


@pytest.mark.parametrize(
    ("span", "length", "positions", "margins"),
    [
        (Span(3, 1, 1, "SAME"), 5, 5, (1, 1)),
        (Span(3, 2, 1, "SAME"), 6, 3, (0, 1)),
        (Span(6, 5, 1, "SAME"), 13, 3, (1, 2)),
        (Span(3, 1, 2, "SAME"), 2, 2, (2, 2)),
        (Span(1, 3, 1, "SAME"), 5, 2, (0, 0)),
        (Span(6, 5, 1, "VALID"), 13, 2, (0, 0)),
        (Span(3, 1, 3, "VALID"), 6, 0, (0, 0)),
    ],
)
def test_sizes_and_margins_match_worked_examples(span, length, positions, margins):
    assert (span.positions(length), span.margins(length)) == (positions, margins)


def test_windows_match_slices_of_numpys_pad():
    x = np.arange(2 * 5 * 6 * 3).reshape(2, 5, 6, 3)
    padded = np.pad(x, [(0, 0), (2, 2), (0, 1), (0, 0)], constant_values=-1)

    taps = Window(Span(3, 1, 2, "SAME"), Span(3, 2, 1, "SAME")).slide(x, fill=-1)

    assert taps.shape == (2, 5, 3, 3, 3, 3)
    for row, column in np.ndindex(5, 3):
        expected = padded[:, row : row + 5 : 2, 2 * column : 2 * column + 3]
        assert np.array_equal(taps[:, row, column], expected)


def test_a_stride_of_zero_is_named():
    with pytest.raises(InvalidOperator, match="stride_w is 0; it must be at least 1"):
        Window.of({"padding": "SAME", "stride_h": 1, "stride_w": 0}, 3, 3)
