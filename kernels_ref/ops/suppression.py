"""NON_MAX_SUPPRESSION_V4 and V5: the best boxes, less those that overlap a better one."""

import heapq
from dataclasses import dataclass, field

import numpy as np

from flatbuf.dtype import Array
from kernels_ref.bounds.roundoff import rounding_bound
from kernels_ref.layout.axes import integers, require_axes
from kernels_ref.numerics.libm import EXACT
from kernels_ref.operand import Call, Operand
from kernels_ref.registry import FLOAT, kernel
from kernels_ref.results import Bounded, Exact, Result


@dataclass(order=True)
class _Candidate:
    """Ordered by score alone, so `heapq` takes equals in the order that libstdc++'s heap does."""

    negated_score: np.float32
    index: int = field(compare=False)
    compared: int = field(default=0, compare=False)
    """How many of the chosen boxes have already had their effect on it."""


@kernel("NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5", types=FLOAT)
def suppression(
    call: Call, boxes: Operand, scores: Operand, most: Operand, *settings: Operand
) -> list[Result]:
    require_axes(boxes, "boxes", "4")
    require_axes(scores, "boxes")
    (count,) = integers(most, 1)
    overlap, lowest, *sigma = (np.float32(x.values.item()) for x in settings)
    eligible = np.flatnonzero(scores.values > lowest)
    queue: list[_Candidate] = []
    for index in eligible.tolist():
        heapq.heappush(queue, _Candidate(-scores.values[index], index))
    chosen = _chosen(queue, boxes.values, min(count, len(queue)), overlap, lowest, *sigma)

    indices, kept = np.zeros(count, np.int32), np.zeros(count)
    indices[: len(chosen)] = [candidate.index for candidate in chosen]
    kept[: len(chosen)] = [-candidate.negated_score for candidate in chosen]
    results: list[Result] = [Exact(indices), Exact(np.array(len(chosen), np.int32))]
    if sigma:
        # Each earlier box damps a score by an exponential, good to a few roundings.
        bound = rounding_bound(kept, 8) * np.arange(count) * (sigma[0] > 0)
        results.insert(1, Bounded.of(call.outputs[1], kept, bound))
    if np.unique(scores.values[eligible]).size < eligible.size:
        for result in results:
            result.untried = "some scores are equal, and C++ libraries differ in their order"
    return results


def _chosen(
    queue: list[_Candidate],
    boxes: Array,
    count: int,
    overlap: np.float32,
    lowest: np.float32,
    sigma: float | np.float32 = 0,
) -> list[_Candidate]:
    """reference/non_max_suppression.h, in float32. With a sigma, overlap also lowers a score."""
    chosen: list[_Candidate] = []
    while queue and len(chosen) < count:
        best = heapq.heappop(queue)
        others = [other.index for other in reversed(chosen[best.compared :])]
        shares = overlaps(boxes[best.index], boxes[others])
        if (shares >= overlap).any():
            continue
        score = -best.negated_score
        if sigma > 0:
            factors = EXACT.apply("exp", np.float32(-0.5 / sigma) * shares * shares)
            score = np.cumprod(np.append(score, factors))[-1]
        if score == -best.negated_score:
            chosen.append(best)
            # It goes back into the queue, where it then suppresses itself, unless it has no area.
            heapq.heappush(queue, _Candidate(-score, best.index, len(chosen) - 1))
        elif score > lowest:
            heapq.heappush(queue, _Candidate(-score, best.index, len(chosen)))
    return chosen


def overlaps(box: Array, others: Array) -> Array:
    """Intersection over union. A box is two opposite corners."""
    (low, high), (lows, highs) = (
        (np.minimum(x[..., :2], x[..., 2:]), np.maximum(x[..., :2], x[..., 2:]))
        for x in (box, others)
    )
    area, areas = (high - low).prod(), (highs - lows).prod(-1)
    shared = np.maximum(np.minimum(high, highs) - np.maximum(low, lows), 0).prod(-1)
    return np.where((area > 0) & (areas > 0), shared / (area + areas - shared), 0)
