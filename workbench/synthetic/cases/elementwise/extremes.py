"""Ordinary cases again, with scales that are out of all proportion to each other."""

from dataclasses import replace

from numpy.random import Generator

from workbench.synthetic import draw
from workbench.synthetic.case import Case, generator
from workbench.synthetic.cases.elementwise import binary, unary

_ORDINARY = (
    binary.add,
    binary.sub,
    binary.mul,
    binary.squared_difference,
    unary.relu,
    unary.leaky_relu,
    unary.function,
    unary.quantize,
    unary.requantize,
)


@generator("extreme_scales", weight=4)
def extreme_scales(rng: Generator) -> Case:
    """One scale is 30 to 10,000 times too small or too large, as after a failed calibration."""
    case = draw.pick(rng, _ORDINARY)(rng)
    (graph,) = case.model.graphs
    tensors = list(graph.tensors)
    quants = [(index, tensor.quant) for index, tensor in enumerate(tensors) if tensor.quant]
    index, quant = draw.pick(rng, quants)
    factor = draw.log_uniform(rng, 30, 10_000) ** draw.pick(rng, (-1, 1))
    tensors[index] = replace(tensors[index], quant=replace(quant, scale=quant.scale * factor))
    model = replace(case.model, graphs=(replace(graph, tensors=tuple(tensors)),))
    return replace(case, model=model)
