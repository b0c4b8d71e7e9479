"""`workbench compile`, for Python."""

import warnings

from workbench.inputs.scenario import FilePath, Fillers
from workbench.inputs.targets import load_target
from workbench.support.errors import InputError


def compile(recipe: FilePath, *, seed: int = 0, fillers: Fillers = "auto") -> bytes:
    """The .tflite file of a recipe's name, file or folder. The other functions take it as it is.

    Raises `InputError` for a bad recipe, and passes the compiler's warnings to `warnings`.
    """
    if seed < 0:
        raise InputError(f"The seed must be at least 0, not {seed}.")
    compiled = load_target(recipe, seed=seed, fillers=fillers)
    for text in compiled.warnings:
        warnings.warn(text, stacklevel=2)
    return compiled.content
