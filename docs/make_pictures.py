"""Redraw the pictures of docs/kernels/. No device is needed."""

from pathlib import Path

import numpy as np

import gemmlab
from gemmlab import Gemm, Reduce, show_layout, show_tiling

IMAGES = Path(__file__).parent / "images"


def counting(*shape: int) -> np.ndarray:
    return np.arange(1, 1 + np.prod(shape)).reshape(shape)


def views() -> dict[str, gemmlab.View]:
    product, x = Gemm(counting(5, 7), counting(7, 9)), np.arange(48).reshape(6, 8)
    small, channels = Gemm(counting(5, 3), counting(3, 6)), Reduce(counting(6, 5), axis=1)
    return {
        "layout-image-tile-a": show_layout(product, "image_tile", array="A"),
        "layout-image-tile-b": show_layout(product, "image_tile", array="B"),
        "layout-image-tile-c": show_layout(product, "image_tile", array="C"),
        "layout-strided": show_layout(Gemm(x[:4, :3].T, x[3::-1, ::2]), "strided"),
        "layout-interleaved-a": show_layout(small, "interleaved", array="A interleaved"),
        "layout-interleaved-b": show_layout(small, "interleaved", array="B transposed"),
        "tiling-direct": show_tiling(product, "direct", local_size=(2, 1), params={"rows": 3}),
        "layout-packed-passes": show_layout(channels, "packed_passes", params={"pack": 4}),
        "tiling-packed-passes": show_tiling(
            Reduce(counting(8, 19), axis=1), "packed_passes", local_size=2
        ),
        "tiling-register-tile": show_tiling(
            Gemm.random(14, 20, 12),
            "register_tile",
            local_size=(4, 4),
            params={"rows": 2, "columns": 2, "depth": 4},
        ),
        "tiling-tree": show_tiling(Reduce(counting(2, 29), axis=1), "tree", local_size=4),
    }


if __name__ == "__main__":
    for name, view in views().items():
        view.figure().savefig(IMAGES / f"{name}.png", dpi=100, metadata={"Software": None})
        print(f"{name}.png")
