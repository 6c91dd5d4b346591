"""Time the grid views: opening, redrawing and hovering, and what is sent to the browser.

    python benchmarks/views.py [--size 4096]

Python's share and Chromium's are timed apart, so neither includes Jupyter's messaging.
"""

import argparse
import json
import shutil
import statistics
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

import gemmlab
from gemmlab.views.embedding import style_sheet, widget_module
from gemmlab.views.grids.encoding import encode_scene
from gemmlab.views.grids.scene import State

REPEATS = 9
# A stand-in for the widget's model. Reading a pixel makes the canvas finish its drawing.
MEASURE = """async ([source, scenes]) => {
    const url = URL.createObjectURL(new Blob([source], {type: "text/javascript"}));
    const el = document.body.appendChild(document.createElement("div"));
    let scene = scenes[0], update, sent = 0;
    const on = (_, listener) => update = listener;
    const model = {get: () => scene, set: () => sent++, save_changes() {}, on};
    (await import(url)).default.render({model, el});
    const canvases = () => [...el.querySelectorAll(".gemmlab-stage canvas")];
    const timed = (action) => {
        const start = performance.now();
        action();
        for (const canvas of canvases()) canvas.getContext("2d").getImageData(0, 0, 1, 1);
        return performance.now() - start;
    };
    const redraws = scenes.map((each) => timed(() => { scene = each; update(); }));
    const canvas = el.querySelector(`[data-panel="${scene.panels[0].id}"] canvas`);
    const box = canvas.getBoundingClientRect();
    const hovers = scenes.map((_, i) => timed(() => canvas.dispatchEvent(new PointerEvent(
        "pointermove", {clientX: box.x + box.width * i / scenes.length, clientY: box.y + 20}))));
    el.remove();
    return [redraws, hovers, sent];
}"""


def cases(size):
    product, terms = gemmlab.Gemm.random(size, size, size), gemmlab.Reduce.random(size * size)
    run = gemmlab.run(gemmlab.Gemm.random(size, size, 8))
    return {
        "layout, image_tile": lambda: gemmlab.show_layout(product, "image_tile"),
        "tiling, naive": lambda: gemmlab.show_tiling(product, "naive"),
        "tiling, pipelined": lambda: gemmlab.show_tiling(product, "pipelined"),
        "tiling, packed": lambda: gemmlab.show_tiling(product, "image_tile", packed=True),
        "tiling, strided": lambda: gemmlab.show_tiling(product, "strided"),
        "tiling, tree": lambda: gemmlab.show_tiling(terms, "tree"),
        "errors": lambda: gemmlab.show_errors(run),
    }


def moved_scenes(view):
    """Scenes of windows that pan and widen, up to the whole array; and the time that each took."""
    main = view.scene["panels"][0]
    scenes, seconds = [], []
    for turn in range(REPEATS):
        side = 16 << turn if turn < REPEATS - 1 else max(main["size"])
        state = State(view.state.options, {main["id"]: [5 * turn, 7 * turn, side, side]})
        start = time.perf_counter()
        scenes.append(json.dumps(encode_scene(view.picture.scene(state))))
        seconds.append(time.perf_counter() - start)
    return scenes, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=4096)
    size = parser.parse_args().size
    gemmlab.show_layout(gemmlab.Gemm.random(4, 4, 4))._repr_mimebundle_()  # imports and fonts
    print(f"Size {size}. Opening includes the still picture. Times in ms; redraws: median / worst.")
    print("| view | open | redraw | of which Python | hover | messages on hover | largest scene |")
    print("|---|---|---|---|---|---|---|")
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as folder:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        blank = Path(folder) / "blank.html"
        blank.write_text(f"<!doctype html><style>{style_sheet()}</style><body>", "utf-8")
        page.goto(blank.as_uri())
        for name, show in cases(size).items():
            start = time.perf_counter()
            view = show()
            view._repr_mimebundle_()
            opening = 1e3 * (time.perf_counter() - start)
            scenes, seconds = moved_scenes(view)
            drawn, hovers, sent = page.evaluate(
                f"([source, scenes]) => ({MEASURE})([source, scenes.map(JSON.parse)])",
                [widget_module(), scenes],
            )
            python = [1e3 * each for each in seconds]
            total = [a + b for a, b in zip(python, drawn, strict=True)]
            spreads = [f"{statistics.median(t):.0f} / {max(t):.0f}" for t in (total, python)]
            cells = [
                name,
                f"{opening + drawn[0]:.0f}",
                *spreads,
                f"{statistics.median(hovers):.0f}",
            ]
            cells += [str(sent), f"{max(map(len, scenes)) / 1024:.0f} KiB"]
            print(f"| {' | '.join(cells)} |")
        browser.close()


if __name__ == "__main__":
    main()
