"""Chooses the pool that `--jobs` and `--scheduler` ask for."""

from workbench.inputs.runtime_name import RuntimeName
from workbench.parallel.local import LocalPool
from workbench.parallel.task import Pool
from workbench.support.errors import InputError


def open_pool(jobs: int | None, scheduler: str | None, timeout: float, *, expected: int) -> Pool:
    """`expected` is how many tasks are sure to be ready to run side by side."""
    if scheduler is None:
        return LocalPool(jobs, timeout, expected=expected)
    if jobs:
        raise InputError(
            "--jobs cannot go with --scheduler: there, each worker thread takes a job."
        )

    from workbench.parallel.cluster import ClusterPool

    return ClusterPool(scheduler, timeout)


def reads_files(runtime: str) -> bool:
    """Whether the runtime is itself files of this machine, which a cluster would not have."""
    return RuntimeName.parse(runtime).engine in ("dump", "profile")
