"""Case generators by name, so that moving one cannot take it out of a test in silence."""

ELEMENTWISE = [
    *("add", "add_n", "add_shifted", "add_ties", "comparison", "div", "logical", "minimum_maximum"),
    *("mul", "plain_arithmetic", "prelu", "select", "squared_difference", "sub", "extreme_scales"),
    *("cast", "dequantize", "fake_quant", "float_function", "function", "l2_normalization"),
    *("leaky_relu", "log_softmax", "logistic_tanh", "neg_abs", "quantize", "relu", "requantize"),
    "softmax",
]
