"""Float32 functions as C computes them, for the tables that runtimes build at start-up.

A table entry is a rounded float32 result, so the last bit of that result can decide it.
"""

import ctypes
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from flatbuf.dtype import Array

erfc: Callable[[Array], Array] = np.vectorize(math.erfc, otypes=[np.float64])


@dataclass(frozen=True)
class Libm:
    """By default functions are correctly rounded, which is the same on every machine."""

    local: bool = False
    """Ask this machine's C library, whose last bit depends on its make and version."""
    fused: bool = False
    """Round a · b + c once, as compilers for aarch64 do."""

    def apply(self, name: str, x: Array) -> Array:
        if self.local and (function := _c_function(f"{name}f")):
            return np.asarray(np.vectorize(function, otypes=[np.float32])(x))
        # NumPy's own float32 functions are vector approximations, a few last bits off.
        precise = erfc if name == "erfc" else getattr(np, name)
        return np.asarray(precise(np.asarray(x, np.float64))).astype(x.dtype)

    def multiply_add(self, a: Array, b: ArrayLike, c: ArrayLike) -> Array:
        b, c = np.asarray(b, a.dtype), np.asarray(c, a.dtype)
        return np.asarray((a.astype(np.float64) if self.fused else a) * b + c, a.dtype)


EXACT = Libm()
FUSED = Libm(fused=True)


@cache
def _c_function(name: str) -> Callable[[float], float] | None:
    try:
        return ctypes.CFUNCTYPE(ctypes.c_float, ctypes.c_float)((name, ctypes.CDLL(None)))
    except (OSError, AttributeError, TypeError):  # Python itself is not linked to one here.
        return None
