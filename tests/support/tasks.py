"""Tasks for the pools' tests. Job processes import them from here."""

import os
import time
from dataclasses import dataclass
from itertools import pairwise

from workbench.support.errors import InputError


@dataclass(frozen=True)
class Errand:
    what: str = "wait"

    def packed(self):
        return self

    def run(self, cache):
        """Gives its process's id, and when it began and ended."""
        if self.what == "die":
            print("last words", flush=True)
            os._exit(7)
        if self.what == "bug":
            raise KeyError("oversight")
        if self.what == "refuse":
            raise InputError("no such thing")
        began = time.monotonic()
        time.sleep(0.02)
        return os.getpid(), began, time.monotonic()


def overlap(outcomes):
    """Whether two of these errands were ever under way at once."""
    spans = sorted(outcome[1:] for outcome in outcomes)
    return any(later[0] < earlier[1] for earlier, later in pairwise(spans))
