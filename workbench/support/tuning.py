"""Settings for the whole process, which a program may choose and a library may not."""

import atexit
import gc
import os
import sys

# glibc's M_MMAP_THRESHOLD and M_TRIM_THRESHOLD, with the variables that pass them on to workers.
_ALLOCATOR = ((-3, "MALLOC_MMAP_THRESHOLD_", 32 << 20), (-1, "MALLOC_TRIM_THRESHOLD_", 128 << 20))


def tune_process() -> None:
    # The products here are small; BLAS threads would cost more than they give.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Arrays are freed by reference counts, so frequent collections would find nothing.
    gc.set_threshold(50_000, 20, 100)
    atexit.register(gc.freeze)  # So would the last, over every module, as the process ends.
    if sys.platform == "linux":
        _keep_freed_memory()


def _keep_freed_memory() -> None:
    """Otherwise each large array is returned to the kernel, and the next faults its pages in."""
    import ctypes

    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        for parameter, variable, size in _ALLOCATOR:
            if variable not in os.environ:
                os.environ[variable] = str(size)
                mallopt(parameter, size)
