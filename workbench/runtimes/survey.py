"""`workbench runtimes`: what works here, found by starting it, and how to get the rest."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from workbench.runtimes.catalog import BACKENDS
from workbench.support.errors import RuntimeFailure


@dataclass(frozen=True)
class Availability:
    runtime: str
    ready: bool
    remark: str


def survey() -> list[Availability]:
    """No host or phone is contacted: for those, ready means that the tools are here."""
    checks = {label: check for backend in BACKENDS for label, check in backend.checks.items()}
    with ThreadPoolExecutor() as threads:
        return list(threads.map(_availability, checks, checks.values()))


def _availability(label: str, check: Callable[[], str]) -> Availability:
    try:
        return Availability(label, True, check())
    except RuntimeFailure as failure:
        return Availability(label, False, " ".join(str(failure).split()))
