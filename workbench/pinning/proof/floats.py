"""The float operators that can be proved: those that put a float input on the grid of its steps.

IEEE 754 gives a lone sum or product one result. Runtimes part only where they fuse a product with
a sum, or flush a subnormal number to zero, and the conditions here rule out both.
"""

import numpy as np

from flatbuf.dtype import DType
from workbench.pinning.proof.agreement import Agreement, Operator, Unproved, agreed, margin_of
from workbench.pinning.proof.records import Method

_MODERATE = 2.0**-40, 2.0**40
_FOLLOWS = {"MUL": ("ADD", "FLOOR"), "FLOOR": ("MUL",)}


def rounds_once(operator: Operator) -> bool:
    """Whether it is a link of the chain ADD, MUL, FLOOR, MUL."""
    code = operator.op.code
    if code != "FLOOR" and _constant(operator) is None:
        return False
    source = operator.source()
    if code == "ADD":
        return source is None or source.op.code != "MUL"
    return source is not None and source.op.code in _FOLLOWS[code] and rounds_once(source)


def every_multiple(quantize: Operator) -> Agreement:
    """A QUANTIZE of whole multiples of a constant. Its rules are monotone past those tried."""
    product = quantize.source()
    floor = product.source() if product and product.op.code == "MUL" else None
    if not (product and floor and floor.op.code == "FLOOR" and (factor := _constant(product))):
        raise Unproved("its input can be any float, and its rules differ on some next to a tie")
    low, high = quantize.output.dtype.limits
    floats = np.arange(low - high - 1, high - low + 2, dtype=np.float32) * factor
    result = quantize.compute({0: floats})
    values = agreed(result, lambda at: f"the input {floats[at]}")
    if (values[0], values[-1]) != (low, high):
        raise Unproved("its input has more values than its output, and some may be next to a tie")
    return Agreement(Method.THRESHOLDS, tuple(result.rules), margin_of(result, values))


def _constant(operator: Operator) -> np.float32 | None:
    """c, if the operator is x + c or x · c in float32, for a c of moderate size."""
    op = operator.op
    is_plain = op.options.get("fused_activation_function", "NONE") == "NONE"
    if op.code not in ("ADD", "MUL") or operator.output.dtype is not DType.FLOAT32 or not is_plain:
        return None
    stored = operator.stored(1)
    if stored is None or stored.size != 1 or not _MODERATE[0] < stored.item() < _MODERATE[1]:
        return None
    return np.float32(stored.item())
