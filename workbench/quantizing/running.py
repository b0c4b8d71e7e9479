"""Runs the float model, or a model made from it, on the float model's samples."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

from flatbuf.edit import with_input_shapes
from kernels_ref.step import Values
from workbench.accuracy.reals import recast
from workbench.inputs.scenario import Progress
from workbench.inputs.targets import Target
from workbench.inputs.workload import Workload
from workbench.quantizing.calibration import check_finite
from workbench.runtimes.catalog import open_runtime

Stage = Callable[[str], AbstractContextManager[Progress]]
"""Given what a stage of the work counts, such as "samples measured", gives its progress."""

RUNTIME = "litert"


def quietly(unit: str) -> AbstractContextManager[Progress]:
    return nullcontext(lambda done, total: None)


class Runner:
    """One LiteRT worker for every model."""

    def __init__(self, timeout: float) -> None:
        self._runtime = open_runtime(RUNTIME, timeout=timeout)

    def batches(
        self, target: Target, workload: Workload, *, every_operand: bool = False
    ) -> Iterator[tuple[Values, int]]:
        """The values by tensor index of `target`, and the number of samples."""
        model, at, theirs = target.model, workload.job.graph_index, workload.job.graph
        ours = model.graphs[at]
        inputs = dict(zip(ours.inputs, theirs.inputs, strict=True))
        if workload.job.resized:
            shapes = {index: theirs.tensors[partner].shape for index, partner in inputs.items()}
            model = with_input_shapes(model, at, shapes)
        job = replace(
            workload.job, model=model, content=target.content, every_operand=every_operand
        )
        with self._runtime.open(job) as session:
            for values, samples in workload.batches_of_one_shape():
                check_finite(workload, values)
                fed = {
                    index: recast(values[partner], theirs.tensors[partner], ours.tensors[index])
                    for index, partner in inputs.items()
                }
                yield session.run(fed, samples).values, samples

    def close(self) -> None:
        self._runtime.close()
