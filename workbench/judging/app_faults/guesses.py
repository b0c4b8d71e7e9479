"""What a dump would hold if the app had made one usual mistake."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations, islice, permutations

import numpy as np

from flatbuf.dtype import Array
from flatbuf.model import Tensor
from kernels_ref.step import Values
from workbench.judging.app_faults.evidence import Evidence
from workbench.judging.app_faults.mistake import BY_NAME, IN_TURN, Mistake, made
from workbench.judging.app_faults.places import in_places
from workbench.judging.app_faults.values import in_values, other_roundings, other_sign
from workbench.judging.causes.hypothesis import holds_data
from workbench.runtimes.reference import executor_for

_MOST_ORDERS = 120
_RESET = "interpreter.reset_all_variables()  # in TFLite Micro: interpreter.Reset();"


@dataclass(frozen=True, eq=False)
class Guess:
    mistake: Mistake | None
    """None for a sound app."""
    inputs: Callable[[], Values]
    sequence: bool | None = None
    undo: Callable[[Values], Values] = dict
    """From what the app showed to what the runtime gave it."""
    second: Mistake | None = None

    @property
    def mistakes(self) -> list[Mistake]:
        return [mistake for mistake in (self.mistake, self.second) if mistake]


def of_inputs(evidence: Evidence) -> Iterator[Guess]:
    """For the inputs that the dump does not hold."""
    graph, fed, unseen = evidence.graph, evidence.fed, _unseen(evidence)
    for index, tensor in unseen.items():
        for rounded in other_roundings(tensor, evidence.unrounded.get(index)):
            yield Guess(None, {**fed, index: rounded}.copy)
        values = in_values(tensor, fed[index], evidence.unrounded.get(index))
        for mistake in (*(values if holds_data(tensor) else ()), *in_places(tensor)):
            yield Guess(mistake, partial(_mistaken, fed, index, mistake))
    for a, b in combinations(unseen, 2):
        if (fed[a].shape, fed[a].dtype) == (fed[b].shape, fed[b].dtype):
            account = f'swapped the inputs "{graph.keys[a]}" and "{graph.keys[b]}"'
            swapped = {**fed, a: fed[b], b: fed[a]}
            yield Guess(Mistake("input-order", account, BY_NAME), swapped.copy)


def of_pairs(evidence: Evidence) -> Iterator[Guess]:
    """OpenCV reads images as BGR bytes, so swapped channels often come with wrong values."""
    fed = evidence.fed
    for index, tensor in _unseen(evidence).items():
        for swap in (mistake for mistake in in_places(tensor) if mistake.kind == "channel-order"):
            for mistake in in_values(tensor, fed[index], evidence.unrounded.get(index)):
                yield Guess(mistake, partial(_mistaken, fed, index, mistake, swap), second=swap)


def _unseen(evidence: Evidence) -> dict[int, Tensor]:
    graph = evidence.graph
    return {
        index: replace(graph.tensors[index], name=graph.keys[index])
        for index in graph.inputs
        if index not in evidence.dump.columns
    }


def _mistaken(fed: Values, index: int, *mistakes: Mistake) -> Values:
    return {**fed, index: made(mistakes, fed[index])}


def of_state(evidence: Evidence) -> Iterator[Guess]:
    job = evidence.workload.job
    if not executor_for(replace(job, sequence=True)).carries_state:
        return
    account = "did not reset the state between samples (if it is not meant to, add --sequence)"
    mistake = Mistake("stale-state", account, _RESET)
    if job.sequence:
        account = "reset the state between samples, where --sequence keeps it"
        cure = "interpreter.invoke()  # on one interpreter, with no reset_all_variables() between"
        mistake = Mistake("lost-state", account, cure)
    yield Guess(mistake, lambda: evidence.fed, not job.sequence)


def of_outputs(evidence: Evidence, shown: Values) -> Iterator[Guess]:
    graph, fed = evidence.graph, evidence.fed
    outputs = [index for index in graph.outputs if index in shown]
    if evidence.stop - evidence.start > 2:
        mistake = Mistake("stale-output", "read each sample's outputs one sample late", IN_TURN)
        earlier = {index: values[:-1] for index, values in fed.items()}
        yield Guess(mistake, earlier.copy, undo=lambda seen: {i: x[1:] for i, x in seen.items()})
    for order in islice(_orders(outputs, shown), _MOST_ORDERS):
        undo = partial(_reordered, order)
        yield Guess(_misplaced(evidence, order), lambda: fed, undo=undo)
    for index in outputs:
        for mistake in _misreadings(graph.keys[index], shown[index]):
            yield Guess(mistake, lambda: fed, undo=partial(_with, index, mistake.apply))


def _misplaced(evidence: Evidence, labels: dict[int, int]) -> Mistake:
    keys = evidence.graph.keys
    taken = ", ".join(f'"{keys[index]}" for "{keys[label]}"' for index, label in labels.items())
    return Mistake("output-order", f"read the outputs in another order: it took {taken}", BY_NAME)


def retyped(key: str, dtype: np.dtype[np.generic], how: str = "read") -> Mistake:
    other = f"{'u' * (dtype.kind == 'i')}int{8 * dtype.itemsize}"
    cure = f"const {dtype}_t* y = interpreter.typed_output_tensor<{dtype}_t>(i);"
    return Mistake("output-type", f'{how} the {dtype} output "{key}" as {other}', cure, other_sign)


def _orders(outputs: list[int], shown: Values) -> Iterator[dict[int, int]]:
    """For each output that moves, the one under whose name it lies."""
    kinds = {index: (shown[index].shape, shown[index].dtype) for index in outputs}
    for kind in dict.fromkeys(kinds.values()):
        alike = [index for index in outputs if kinds[index] == kind]
        for order in islice(permutations(alike), 1, None):
            yield {a: b for a, b in zip(alike, order, strict=True) if a != b}


def _reordered(labels: dict[int, int], seen: Values) -> Values:
    return {index: seen[labels.get(index, index)] for index in seen}


def _with(index: int, change: Callable[[Array], Array], seen: Values) -> Values:
    return {**seen, index: change(seen[index])}


def _misreadings(key: str, values: Array) -> Iterator[Mistake]:
    """Here `apply` undoes the mistake."""
    dtype, shape = values.dtype, values.shape
    if dtype.kind in "iu" and dtype.itemsize <= 2:
        yield retyped(key, dtype, "shifted the values of")
    if dtype.kind in "iuf" and dtype.itemsize > 1:
        account = f'read "{key}" with the bytes of each value in reverse order'
        cure = f'y = np.frombuffer(data, "<{dtype.str[1:]}")'
        yield Mistake("byte-order", account, cure, np.ndarray.byteswap)
    if len(shape) == 5 and 1 < shape[-1] < values[0].size:
        yield Mistake(
            "layout",
            f'holds "{key}" with planar channels (NCHW), where the model gives NHWC',
            f"y = y.reshape{shape[1:]}  # with no transpose",
            lambda y: y.reshape(*shape[:2], shape[-1], -1).swapaxes(2, 3).reshape(shape),
        )
