"""The roofs of a roofline, measured on the device by kernels whose results are verified."""

from gemmlab.ceilings.measuring import Ceilings, measure_ceilings

__all__ = ["Ceilings", "measure_ceilings"]
