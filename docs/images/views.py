"""Make the pictures of docs/views.md: `python docs/images/views.py`. Needs Chromium and OpenCL."""

import shutil
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

import gemmlab
from gemmlab.views.embedding import embed, page_assets
from gemmlab.views.grids.scene import State
from gemmlab.views.run_card import run_card

STOPS_SHORT = """
__kernel void gemm(int M, int N, int K, __global const float *A, __global const float *B,
                   __global float *C) {
    const int n = get_global_id(0), m = get_global_id(1);
    if (m >= M / 8 * 8 || n >= N) return;
    float sum = 0;
    for (int k = 0; k < K; k++) sum += A[m * K + k] * B[k * N + n];
    C[m * N + n] = sum;
}"""


def pages():
    random = gemmlab.Gemm.random
    layout = gemmlab.show_layout(random(10, 7, 9), "image_tile", precision="mixed").picture
    tiling = gemmlab.show_tiling(random(45, 38, 20), "image_tile", local_size=(4, 4)).picture
    tree = gemmlab.show_tiling(gemmlab.Reduce.random(1000), "tree", local_size=(32, 1)).picture
    kernel = gemmlab.custom(STOPS_SHORT, backend="opencl")
    wrong = gemmlab.run(random(37, 70, 20), kernel, local_size=(8, 8))
    return {
        "layout-light": embed(layout),
        "tiling-light": embed(tiling, State(selected=(21, 25), step=2)),
        "tiling-dark": embed(tiling, State({"packed": 1}, selected=(21, 25), step=2)),
        "reduction-dark": embed(tree, State(selected=(8, 11))),
        "errors-light": run_card(wrong) + embed(gemmlab.show_errors(wrong).picture),
    }


def main():
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as folder:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1280, "height": 800}, device_scale_factor=2)
        for name, body in pages().items():
            colour = "#eee" if name.endswith("dark") else "#111"
            path = Path(folder) / f"{name}.html"
            content = f'<main style="width:900px;color:{colour}">{body}</main>{page_assets()}'
            path.write_text(f'<!doctype html><meta charset="utf-8">{content}', "utf-8")
            page.goto(path.as_uri())
            picture = Path(__file__).with_name(f"{name}.png")
            page.locator("main").screenshot(path=picture, omit_background=name.endswith("dark"))
        browser.close()


if __name__ == "__main__":
    main()
