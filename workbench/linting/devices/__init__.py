"""Whether a model loads and is right on a DEVICE, as far as tables can tell."""

from workbench.linting.devices.names import Device, parse_device
from workbench.linting.devices.support import faults_on, obstacles, refusals

__all__ = ["Device", "faults_on", "obstacles", "parse_device", "refusals"]
