"""Print each device's measured ceilings, to hold against its data sheet."""

import time

import gemmlab
from gemmlab.ceilings import measure_ceilings

for device in gemmlab.devices():
    start = time.perf_counter()
    print(f"{device}: {measure_ceilings(device)} in {time.perf_counter() - start:.1f} s")
