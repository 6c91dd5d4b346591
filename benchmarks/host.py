"""What a checked run costs the host: wall time and memory, at a size and at ten times its work.

python benchmarks/host.py               # 256³: the explorer's usual size
python benchmarks/host.py --size 4096   # for a GPU
"""

import argparse
import statistics
import threading
import time

import psutil

import gemmlab
from gemmlab.runtime.worker import stop_workers


def resident_bytes() -> int:
    me = psutil.Process()
    return sum(each.memory_info().rss for each in (me, *me.children()))


def measure(size: int, repeats: int) -> tuple[float, float, int]:
    """Seconds of the first and of later runs, and the most memory added, workers included."""
    stop_workers()
    gemmlab.run(gemmlab.Gemm.random(8, 8, 8))
    before, peak, done = resident_bytes(), [0], threading.Event()

    def watch() -> None:
        while not done.wait(0.02):
            peak[0] = max(peak[0], resident_bytes())

    watcher = threading.Thread(target=watch)
    watcher.start()
    problem, seconds = gemmlab.Gemm.random(size, size, size), []
    for _ in range(1 + repeats):
        start = time.perf_counter()
        run = gemmlab.run(problem)
        seconds.append(time.perf_counter() - start)
        if not run.check.ok:
            raise SystemExit(str(run))
    done.set()
    watcher.join()
    return seconds[0], statistics.median(seconds[1:]), peak[0] - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--size", type=int, default=256)
    parser.add_argument("--repeats", type=int, default=9)
    options = parser.parse_args()
    start = time.perf_counter()
    gemmlab.run(gemmlab.Gemm.random(*[options.size] * 3))
    print(f"{gemmlab.devices()[0]}: the very first run took {time.perf_counter() - start:.2f} s")
    for size in (options.size, round(options.size * 10 ** (1 / 3))):
        first, later, added = measure(size, options.repeats)
        print(
            f"{size}³: first run {first * 1e3:.0f} ms, later ones {later * 1e3:.0f} ms, "
            f"{added / 2**20:.0f} MiB = {added / (12 * size**2):.1f}× the operands and result"
        )


if __name__ == "__main__":
    main()
