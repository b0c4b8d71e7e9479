"""LSTM and SVDF in their three schemes."""

import numpy as np
from numpy.random import Generator

from flatbuf.builder import GraphBuilder
from flatbuf.dtype import DType, Shape
from flatbuf.model import ABSENT, Quant
from workbench.synthetic import draw
from workbench.synthetic.case import Case, generator
from workbench.synthetic.draw import between, chance, pick

INT8, INT16, INT32, FLOAT32 = DType.INT8, DType.INT16, DType.INT32, DType.FLOAT32


class _Cell(GraphBuilder):
    """Draws real values, and stores each tensor in the type that its scheme has for it."""

    def __init__(self, rng: Generator) -> None:
        super().__init__()
        self.rng = rng
        scheme = pick(rng, ("integer", "integer", "float", "dynamic"))
        self.is_integer = scheme == "integer"
        self.weight_type = FLOAT32 if scheme == "float" else INT8
        self.wide_type = INT16 if self.is_integer else self.weight_type
        self.data_type = INT8 if self.is_integer else FLOAT32

    def spanning(self, reach: float) -> Quant | None:
        scale = reach / 128 * self.rng.uniform(0.7, 1.5)
        return Quant.of(scale, between(self.rng, -20, 20)) if self.is_integer else None

    def scale(self, index: int) -> float:
        quant = self.tensors[index].quant
        return float(quant.scale[0]) if quant else 1.0

    def weights(self, name: str, shape: Shape, deviation: float, dtype: DType) -> int:
        real = self.rng.normal(0, deviation, shape)
        if dtype.is_float:
            return self.constant(name, real, dtype=dtype)
        # 16-bit weights keep headroom, as converters' do, so that sums stay within 32 bits.
        scale = np.abs(real).max() / min(dtype.limits[1], 512)
        return self.constant(name, np.rint(real / scale), Quant.of(scale), dtype)

    def bias(self, name: str, count: int, scale: float) -> int:
        real = self.rng.normal(0, 0.3, count)
        if not self.is_integer:
            return self.constant(name, real, dtype=FLOAT32)
        return self.constant(name, np.rint(real / scale), Quant.of(scale), INT32)

    def case(self, output: int) -> Case:
        return Case(self.model([output]), sequence=chance(self.rng, 0.6))


@generator("lstm", weight=3)
def lstm(rng: Generator) -> Case:
    g = _Cell(rng)
    is_plain = chance(rng, 0.4)
    coupled, peepholes, projects, normalizes = (not is_plain and chance(rng, 0.4) for _ in range(4))
    batch, steps, depth = between(rng, 1, 3), between(rng, 1, 8), draw.size(rng, 33)
    cells = draw.size(rng, 33) + 3 * normalizes
    # The integer peephole has a fault of its own unless both widths are equal.
    width = draw.size(rng, 33) if projects and not (peepholes and g.is_integer) else cells
    time_major = chance(rng, 0.5)
    is_diagonal = not (is_plain or projects or g.is_integer) and chance(rng, 0.2)
    lead = (steps, batch) if time_major else (batch, steps)
    inner = g.spanning(1)
    outer = g.spanning(1.5) if projects else inner
    gain = pick(rng, (1, 1, 6))  # Large enough now and then to saturate a gate's terms.

    inputs = [g.input("x", g.data_type, (*lead, depth), g.spanning(2)), *[ABSENT] * 23]
    for n, gate in list(enumerate(("input", "forget", "cell", "output")))[coupled:]:
        inputs[1 + n] = g.weights(f"{gate}_x", (cells, depth), gain / depth**0.5, g.weight_type)
        recurrent = ((cells,), FLOAT32) if is_diagonal else ((cells, width), g.weight_type)
        inputs[5 + n] = g.weights(f"{gate}_h", recurrent[0], gain / width**0.5, recurrent[1])
        bias_scale = g.scale(inputs[0]) * g.scale(inputs[1 + n])
        if peepholes and gate != "cell":
            inputs[9 + min(n, 2)] = g.weights(f"{gate}_c", (cells,), 0.5, g.wide_type)
        if normalizes:
            inputs[20 + n] = g.weights(f"{gate}_norm", (cells,), 1, INT16 if inner else FLOAT32)
            bias_scale = g.scale(inputs[20 + n]) / 1024
        inputs[12 + n] = g.bias(f"{gate}_bias", cells, bias_scale)
    if projects:
        inputs[16] = g.weights("projection", (width, cells), 1.5 / cells**0.5, g.weight_type)
        if chance(rng, 0.5):
            scale = g.scale(inputs[16]) * (float(inner.scale[0]) if inner else 1)
            inputs[17] = g.bias("projection_bias", width, scale)
    inputs[18] = g.variable("hidden", g.data_type, (batch, width), outer)
    cell_quant = Quant.of(2.0 ** between(rng, -15, -9)) if inner else None
    inputs[19] = g.variable("cell", INT16 if inner else FLOAT32, (batch, cells), cell_quant)
    intermediates = []
    if inner:
        sums = [Quant.of(gain * rng.uniform(4, 8) / 2**14) for _ in range(4)]
        intermediates = [g.tensor(f"sum{n}", INT16, (0,), sums[n]) for n in range(4)]
        intermediates.append(g.tensor("inner", INT8, (0,), inner))
    output = g.tensor("y", g.data_type, (*lead, width), outer)
    g.op(
        "UNIDIRECTIONAL_SEQUENCE_LSTM",
        inputs,
        [output],
        intermediates=intermediates,
        fused_activation_function="TANH" if inner or is_plain else pick(rng, ("TANH", "RELU6")),
        cell_clip=pick(rng, (0, 10, 0.7)),
        proj_clip=pick(rng, (0, 0.6)),
        time_major=time_major,
        diagonal_recurrent_tensors=is_diagonal,
        asymmetric_quantize_inputs=chance(rng, 0.5),
    )
    return g.case(output)


@generator("svdf")
def svdf(rng: Generator) -> Case:
    g = _Cell(rng)
    batch, depth, units = between(rng, 1, 3), draw.size(rng), draw.size(rng, 19)
    rank, memory = between(rng, 1, 3), between(rng, 1, 9)
    x = g.input("x", g.data_type, (batch, depth), g.spanning(2))
    feature = g.weights("feature", (units * rank, depth), depth**-0.5, g.weight_type)
    time = g.weights("time", (units * rank, memory), rank**-0.5, g.wide_type)
    held_as = (INT16, Quant.of(rng.uniform(2, 8) / 2**15)) if g.is_integer else (FLOAT32, None)
    state = g.variable("state", held_as[0], (batch, units * rank * memory), held_as[1])
    bias = g.bias("bias", units, g.scale(state) * g.scale(time))
    output = g.tensor("y", g.data_type, (batch, units), g.spanning(4))
    g.op(
        "SVDF",
        [x, feature, time, bias, state],
        [output],
        rank=rank,
        fused_activation_function="RELU" if g.is_integer else draw.activation(rng),
        asymmetric_quantize_inputs=chance(rng, 0.5),
    )
    return g.case(output)
