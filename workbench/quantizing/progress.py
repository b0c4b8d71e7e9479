"""How the stages of a long quantization show their progress."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

from workbench.inputs.scenario import Progress

Stage = Callable[[str], AbstractContextManager[Progress]]
"""Given what a stage counts, such as "samples measured", gives the function to tell of each."""


def quietly(unit: str) -> AbstractContextManager[Progress]:
    return nullcontext(lambda done, total: None)
