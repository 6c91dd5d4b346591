"""How long a change of a control takes to reach the screen, measured in the browser.

    python benchmarks/explorer.py [--size 256] [--changes 20] [--devices opencl opengl]

It moves the local size between two values that are already compiled, in real JupyterLab, and exits
with 1 if the median time to a checked result is over the target.
"""

import argparse
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.jupyter import Notebook, open_notebook, running_lab

TARGET_MS = 300
# From the click to the frame after the verdict, and after the tiling, show the new local size.
CHANGE = """async (area, title) => {
    const status = () => area.querySelector(".gx-status").dataset;
    const heading = () => area.querySelector(".gemmlab-header").textContent;
    const [runs, before, start] = [status().runs, heading(), performance.now()];
    const shown = async (isThere) => {
        while (!isThere()) {
            if (performance.now() - start > 60000) throw new Error(`stuck: ${area.innerText}`);
            await new Promise(requestAnimationFrame);
        }
        await new Promise((painted) => setTimeout(painted));
        return performance.now() - start;
    };
    area.querySelector(`[title="${title}"]`).click();
    return Promise.all([
        shown(() => status().runs !== runs && status().phase === "done"),
        shown(() => heading() !== before),
    ]);
}"""


def measure(notebook: Notebook, device: str, size: int, changes: int) -> float:
    problem = f"gemmlab.Gemm.random({size}, {size}, {size})"
    area = notebook.run(f"ex = gemmlab.explore({problem}, device={device!r}); ex.wait(); ex")
    area.locator(".gemmlab-view canvas").first.wait_for()
    times = []
    for number in range(changes + 2):
        times.append(area.evaluate(CHANGE, f"{('Increase', 'Decrease')[number % 2]} Local m"))
        assert notebook.evaluate("ex.wait().check.ok")
    verdicts, pictures = zip(*times[2:], strict=True)  # the first two compile
    ran = "(str(ex.run.device), ex.run.config.variant, 1e3 * ex.run.timing.median)"
    where, variant, kernel_ms = notebook.evaluate(ran)
    print(
        f"{where}, {variant} ({kernel_ms:.3g} ms a pass): checked result after "
        f"{statistics.median(verdicts):.0f} ms (slowest {max(verdicts):.0f}), tiling after "
        f"{statistics.median(pictures):.0f} ms (slowest {max(pictures):.0f})"
    )
    return statistics.median(verdicts)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=256, help="M, N and K")
    parser.add_argument("--changes", type=int, default=20, help="timed changes on each device")
    parser.add_argument("--devices", nargs="+", default=["opencl", "opengl"], help="APIs or ids")
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as home,
        running_lab(Path(home)) as lab,
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=shutil.which("chromium")) as browser,
        open_notebook(browser, lab) as notebook,
    ):
        print(f"GEMM {options.size}³, medians of {options.changes} changes, target {TARGET_MS} ms")
        medians = [measure(notebook, d, options.size, options.changes) for d in options.devices]
    return int(max(medians) > TARGET_MS)


if __name__ == "__main__":
    sys.exit(main())
