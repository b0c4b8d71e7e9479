"""A plan in the quantizer's terms: a list of rules, each for the labels that its pattern finds."""

from collections.abc import Iterator

from flatbuf.edit import called_graphs
from flatbuf.model import Graph, Model, Op
from workbench.quantizing.labels import Place, label
from workbench.quantizing.plan import Plan
from workbench.quantizing.schemes import FLOAT, FLOAT16, Scheme, scheme_of, weights_of

PER_TENSOR = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "BATCH_MATMUL", "EMBEDDING_LOOKUP")
"""The operators that a plan can ask one scale for."""


def rules_for(model: Model, plan: Plan) -> list[dict[str, object]]:
    """The quantizer passes over a rule that it cannot apply to an operator."""
    patterns = [(".*", plan.scheme)]
    chosen = {**plan.overrides, **dict(_exceptions(model, plan))}
    for scheme in dict.fromkeys(chosen.values()):
        labels = (label(*place) for place, its in chosen.items() if its is scheme)
        patterns.append((f"(^|;)({'|'.join(labels)});", scheme))
    return [
        {
            # It keeps one rule for each distinct pattern, so a comment tells them apart.
            "regex": f"{pattern}(?#{choice.name})",
            "weights": choice.weights,
            "activations": choice.activations,
            "in_float": choice.in_float,
            "granularities": _granularities(choice, plan),
        }
        for pattern, scheme in patterns
        for choice in _last_resort_first(scheme)
    ]


def calibrated_graphs(model: Model) -> set[int]:
    """The quantizer looks into composites, but not into the branches of an IF or a loop."""
    found = [signature.graph for signature in model.signatures] or [0]
    for at in found:  # grows as callees are found
        composites = (op for op in model.graphs[at].ops if op.code == "STABLEHLO_COMPOSITE")
        found += {callee for op in composites for callee in called_graphs(op)}.difference(found)
    return set(found)


def _exceptions(model: Model, plan: Plan) -> Iterator[tuple[Place, Scheme]]:
    """Where the quantizer would fail, or would write what LiteRT cannot run."""
    calibrated = calibrated_graphs(model)
    for at, graph in enumerate(model.graphs):
        if at not in calibrated:
            places = ((at, index) for index in range(len(graph.tensors)))
            yield from ((place, FLOAT) for place in places if plan.asks(place).activations)
        for op in (op for op in graph.ops if op.outputs):
            scheme = asked = plan.asks((at, op.outputs[0]))
            while not _suits(scheme, graph, op):
                scheme = scheme.fallback or FLOAT
            if scheme is not asked:
                yield (at, op.outputs[0]), scheme


def _suits(scheme: Scheme, graph: Graph, op: Op) -> bool:
    if scheme is FLOAT16:  # The quantizer would cast integer weights too.
        return scheme_of(graph, op) in (FLOAT, None)
    if scheme.activations == 8 or scheme.in_float or not scheme.weights:
        return True
    if op.code == "BATCH_MATMUL":  # LiteRT takes int8 on the left only with int8 on the right.
        return op.inputs[0] not in graph.constants
    # LiteRT misreads a table whose rows do not end with a byte.
    run = scheme.block or (8 // scheme.weights if op.code == "EMBEDDING_LOOKUP" else 1)
    weights = weights_of(graph, op)
    return all(tensor.shape[-1] % run == 0 for tensor in weights)


def _granularities(scheme: Scheme, plan: Plan) -> dict[str, str]:
    if scheme.block:
        return {"*": f"BLOCKWISE_{scheme.block}"}
    per_tensor = {code for code, bits in plan.per_tensor if bits == scheme.weights}
    if scheme.weights == 8 and not scheme.in_float:
        per_tensor.add("BATCH_MATMUL")  # LiteRT's does not read a scale for each channel.
    return {"*": "CHANNELWISE", **dict.fromkeys(sorted(per_tensor), "TENSORWISE")}


def _last_resort_first(scheme: Scheme) -> list[Scheme]:
    """An operator that cannot take a scheme gets a wider one, never the model's narrower one."""
    return [FLOAT] if scheme is FLOAT else [*_last_resort_first(scheme.fallback or FLOAT), scheme]
