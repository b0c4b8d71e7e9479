"""Picks a layer's arithmetic from the types of its operands."""

from kernels_ref.errors import Unsupported
from kernels_ref.linear.integer import integer_layer
from kernels_ref.linear.layer import Layer
from kernels_ref.results import Result
from kernels_ref.rounding import RULE_SUMMARIES

LAYER_RULES = {**RULE_SUMMARIES, "single16": "fixed point with a 16-bit multiplier, rounded once"}


def compute(layer: Layer) -> Result:
    if layer.x.is_quantized:
        return integer_layer(layer)
    raise Unsupported(f"{layer.call.code} has no reference kernel for {layer.x.dtype}")
