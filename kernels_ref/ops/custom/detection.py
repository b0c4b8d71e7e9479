"""TFLite_Detection_PostProcess: decodes an SSD's boxes, and keeps the best that do not overlap."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import numpy as np

from flatbuf.dtype import Array, DType
from flatbuf.model import Graph
from kernels_ref.bounds.roundoff import rounding_bound
from kernels_ref.errors import InvalidOperator
from kernels_ref.layout.axes import require_axes
from kernels_ref.operand import Call, Operand
from kernels_ref.ops.custom.options import named_options
from kernels_ref.ops.suppression import overlaps
from kernels_ref.registry import INT8S, kernel
from kernels_ref.results import Bounded, Estimate, Result
from kernels_ref.rounding import BASELINE

DETECTION = "CUSTOM:TFLite_Detection_PostProcess"

_REQUIRED = (
    *("max_detections", "max_classes_per_detection", "num_classes"),
    *("nms_score_threshold", "nms_iou_threshold", "y_scale", "x_scale", "h_scale", "w_scale"),
)
_RULES = {
    BASELINE: "of equal scores, the earlier anchor first; in regular NMS, the earlier class",
    "last_class": "of equal scores in regular NMS, the later class first (tflite-runtime 2.14)",
}
_TOO_CLOSE = 1e-6
"""An overlap this near the threshold can fall on either side, by how the boxes were rounded."""
_UNUSED = -1


@dataclass(eq=False)
class _Suppression:
    """Gives the anchor and the class of each slot of the outputs."""

    boxes: Array
    scores: Array
    options: Mapping[str, Any]
    is_in_doubt: bool = False

    def fast(self) -> Array:
        """One suppression for all classes, on each anchor's best score."""
        most = self.options["max_detections"]
        anchors = self._survivors(self.scores.max(1, keepdims=True), most)[:, 0]
        best = np.argsort(-self.scores[anchors], axis=1, kind="stable")
        each = self.options["max_classes_per_detection"]
        slots = np.full((len(anchors), each, 2), _UNUSED)
        pairs = np.stack(np.broadcast_arrays(anchors[:, None], best), -1)
        slots[:, : best.shape[1]] = pairs[:, :each]
        return slots.reshape(-1, 2)

    def regular(self, class_order: int) -> Array:
        """One suppression for each class, and then the best of them all."""
        each = self.options.get("detections_per_class", 100)
        slots = self._survivors(self.scores[:, ::class_order], each)
        slots[:, 1] = np.arange(self.scores.shape[1])[::class_order][slots[:, 1]]
        return slots

    def _survivors(self, scores: Array, most_of_a_class: int) -> Array:
        """The best (anchor, class) pairs, where each suppresses only within its class."""
        limit, most = np.float32(self.options["nms_iou_threshold"]), self.options["max_detections"]
        waiting = np.float32(self.options["nms_score_threshold"]) <= scores.T
        ranked = np.ascontiguousarray(np.where(waiting, scores.T, -np.inf))
        kept: list[tuple[int, int]] = []
        doubtful, lowest = np.zeros(waiting.shape, bool), -np.inf
        while len(kept) < most and waiting.any():
            label, anchor = divmod(int(ranked.argmax()), len(scores))
            kept.append((anchor, label))
            waiting[label, anchor] = False
            shares = overlaps(self.boxes[anchor], self.boxes)
            doubtful[label] |= waiting[label] & (np.abs(shares - limit) < _TOO_CLOSE)
            has_room = sum(other == label for _, other in kept) < most_of_a_class
            waiting[label] &= ~(shares > limit) & has_room
            ranked[label, ~waiting[label]] = -np.inf
            lowest = scores[anchor, label] if len(kept) == most else lowest
        self.is_in_doubt |= bool((scores.T[doubtful] >= lowest).any())
        return np.array(kept, int).reshape(-1, 2)


@dataclass(eq=False)
class _Slots(Bounded):
    """An output whose unused slots, which have no bound, may hold anything: even NaN."""

    equals: Array = field(default_factory=lambda: np.empty((0, 0), bool))
    """For the classes of fast NMS: by slot, the classes that share the right one's score."""

    def mismatches(self, rule: str, observed: Array) -> Array:
        wrong = super().mismatches(rule, observed)
        wrong = wrong[np.asarray(self.estimate(rule).bound).take(wrong) != np.inf]
        if not self.equals.size:
            return np.asarray(wrong)
        named = observed.take(wrong)[:, None] == np.arange(self.equals.shape[1])
        return np.asarray(wrong[~(named & self.equals[wrong]).any(1)])


@kernel(DETECTION, types=(DType.FLOAT32, *INT8S), rules=_RULES)
def detection(call: Call, encodings: Operand, classes: Operand, anchors: Operand) -> list[Result]:
    options = named_options(call.op, *_REQUIRED)
    _check(options, encodings, classes, anchors)
    boxes = _decoded(options, encodings, anchors)
    scores = _float32(classes)[0, :, -options["num_classes"] :]
    suppression = _Suppression(boxes.value, scores, options)
    is_regular = bool(options.get("use_regular_nms"))
    size = options["max_detections"] * options["max_classes_per_detection"]
    # Arm dequantizes as stored · scale − zero point · scale.
    offset = abs(classes.zero * float(classes.scale)) if classes.is_quantized else 0

    @cache
    def outputs(rule: str) -> tuple[list[Estimate], Array]:
        order = 1 if rule == BASELINE else -1
        used = suppression.regular(order) if is_regular else suppression.fast()
        count = len(used) // (1 if is_regular else options["max_classes_per_detection"])
        anchor, label = np.concatenate([used, np.full((size - len(used), 2), _UNUSED)]).T
        slotted, score = partial(_slotted, anchor != _UNUSED), scores[anchor, label]
        estimates = [
            slotted(boxes.value[anchor], np.asarray(boxes.bound)[anchor]),
            slotted(label, 0),
            slotted(score, rounding_bound(abs(score) + offset, 3 * classes.is_quantized)),
            Estimate(np.array([count], np.float64), np.zeros(1)),
        ]
        return estimates, scores[anchor] == score[:, None]

    def estimate(at: int, rule: str) -> Estimate:
        return outputs(rule)[0][at]

    rules = list(_RULES) if is_regular else [BASELINE]
    results = [
        _Slots(output, {rule: partial(estimate, at, rule) for rule in rules})
        for at, output in enumerate(call.outputs)
    ]
    _, equals = outputs(BASELINE)
    if not is_regular:  # C++'s partial_sort leaves the order of an anchor's equal classes open.
        results[1].equals = equals
    for result in results if suppression.is_in_doubt else ():
        result.untried = "two boxes overlap by just the threshold, and rounding decides"
    return list(results)


def written(graph: Graph, values: Mapping[int, Array]) -> dict[int, Array]:
    """A runtime's values, with zeros for what was in memory past the last detection."""
    cleared = dict(values)
    read = {index for op in graph.ops for index in op.inputs}
    for op in graph.ops:
        if op.label != DETECTION or len(op.outputs) != 4 or op.outputs[3] not in values:
            continue
        options = named_options(op, *_REQUIRED)
        each = 1 if options.get("use_regular_nms") else options["max_classes_per_detection"]
        for index in (set(op.outputs[:3]) & values.keys()) - read:
            cleared[index] = copy = values[index].copy()
            for slots, count in zip(copy, values[op.outputs[3]], strict=True):
                if slots.ndim > 1 and count.size == 1 and 0 <= count.item() <= slots.shape[1]:
                    slots[:, int(count.item()) * each :] = 0
    return cleared


def _slotted(used: Array, value: Array, bound: Array | float) -> Estimate:
    used = used.reshape(-1, *[1] * (value.ndim - 1))
    value, bound = np.where(used, value, 0), np.where(used, bound, np.inf)
    return Estimate(value[None].astype(np.float64), bound[None])


def _float32(x: Operand) -> Array:
    return x.real().astype(np.float32)


def _decoded(options: Mapping[str, Any], encodings: Operand, anchors: Operand) -> Estimate:
    """Corners (ymin, xmin, ymax, xmax) in float32, from offsets to an anchor's centre and size."""
    scales = np.array([options[f"{axis}_scale"] for axis in "yxhw"], np.float32)
    shift, growth = np.split(_float32(encodings)[0, :, :4] / scales.astype(np.float64), 2, 1)
    middle, size = np.split(_float32(anchors).astype(np.float64), 2, 1)
    centre, half = shift * size + middle, np.exp(growth) * size / 2
    near, far = centre.astype(np.float32), half.astype(np.float32)
    # Older releases work in float32, where the exponent's rounding grows into a relative error.
    reach = abs(shift * size) + abs(middle) + abs(half) * (1 + abs(growth))
    return Estimate(np.hstack([near - far, near + far]), np.tile(rounding_bound(reach, 6), 2))


def _check(
    options: Mapping[str, Any], encodings: Operand, classes: Operand, anchors: Operand
) -> None:
    require_axes(encodings, "1", "anchors", "4 or more")
    require_axes(classes, "1", "anchors", "classes")
    require_axes(anchors, "anchors", "4")
    count = len(anchors.values)
    if not count or {encodings.shape[:2], classes.shape[:2]} != {(1, count)}:
        raise InvalidOperator(f"its boxes and scores must each be [1, {count} anchors, …]")
    if min(options[name] for name in _REQUIRED[:3]) < 1:
        raise InvalidOperator(f"{', '.join(_REQUIRED[:3])} must each be at least 1")
    if classes.shape[2] - options["num_classes"] not in (0, 1):
        raise InvalidOperator(
            f'num_classes is {options["num_classes"]}, but "{classes.tensor.name}" has '
            f"{classes.shape[2]} scores for each anchor; only one may be for the background"
        )
