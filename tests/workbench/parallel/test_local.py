import os
import subprocess
import sys
from contextlib import closing

import pytest

from tests.support.needs import need
from tests.support.tasks import Errand, overlap
from tests.support.troubles import is_running
from workbench.parallel.local import LocalPool
from workbench.support.errors import InputError, InternalError


def outcomes_of(jobs, queues):
    with closing(LocalPool(jobs, timeout=60)) as pool:
        return dict(pool.run(queues))


def test_a_task_that_raises_or_ends_its_process_costs_only_itself():
    errands = map(Errand, ["wait", "bug", "refuse", "wait", "die", "wait"])

    first, bug, refusal, second, death, third = outcomes_of(1, {None: enumerate(errands)}).values()

    assert (
        type(bug) is InternalError
        and "tasks.py" in str(bug)
        and "KeyError('oversight')" in str(bug)
    )
    assert type(refusal) is InputError and str(refusal) == "no such thing"
    assert type(death) is InternalError and "exited with status 7.\n  last words" in str(death)
    assert first[0] == second[0] != third[0]
    assert not is_running(third[0])


def test_a_device_has_one_process_and_one_task_at_a_time():
    starts = {"ssh:a": 0, "ssh:b": 10, "adb:c": 20, None: 30}
    queues = {device: enumerate([Errand()] * 5, start) for device, start in starts.items()}

    outcomes = outcomes_of(2, queues)

    assert len(outcomes) == 20
    assert len({pid for pid, *_ in outcomes.values()}) == 2
    for start in (0, 10, 20):
        on_device = [outcomes[start + n] for n in range(5)]
        assert len({pid for pid, *_ in on_device}) == 1
        assert not overlap(on_device)


@pytest.mark.parametrize("narrowed", [False, True])
def test_the_default_is_the_cores_that_the_process_may_use(narrowed):
    need(hasattr(os, "sched_getaffinity"), "processor affinity")
    cores = sorted(os.sched_getaffinity(0))[: 1 if narrowed else None]
    code = (
        f"import os; os.sched_setaffinity(0, {cores})\n"
        "from workbench.support.machine import usable_cores; print(usable_cores())"
    )
    assert int(subprocess.check_output([sys.executable, "-c", code])) == len(cores)
