"""The software that a saved result came from."""

import platform

import numpy as np

from workbench import __version__


def own_versions() -> dict[str, str]:
    return {"workbench": __version__, "numpy": np.__version__, "python": platform.python_version()}
