"""Running an OpenCL kernel in the Oclgrind simulator, which sees the faults that drivers hide."""

from gemmlab.sanitizing.findings import Finding
from gemmlab.sanitizing.simulating import sanitize

__all__ = ["Finding", "sanitize"]
