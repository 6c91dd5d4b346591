"""Every OpenCL kernel, simulated on a ragged shape: no overrun, no race, no divergent barrier."""

import shutil

import pytest

import gemmlab
from gemmlab import Gemm, Reduce
from tests.helpers import signs, with_bug
from tests.kernels.cases import everywhere, sign_matrices

pytestmark = pytest.mark.skipif(not shutil.which("oclgrind"), reason="no Oclgrind on PATH")

RAGGED = {
    "gemm": Gemm(
        *sign_matrices(13, 23, 19, (2,)), alpha=2, beta=3, c=signs(13, 23), bias=signs(23)
    ),
    "reduce": Reduce(signs(5, 301), axis=1),
}


# Variants with `needs` use a vendor's own instructions, which the simulator lacks.
@everywhere(where=lambda variant, device: device.backend == "opencl" and not variant.needs)
@pytest.mark.parametrize("widest", [True, False], ids=["widest", "narrowest"])
def test_each_variant_is_clean(variant, device, widest):
    splits = {} if widest else {"split_k": 2, "groups": 3}
    findings = gemmlab.sanitize(
        RAGGED[variant.kind],
        variant,
        device=device,
        precision=variant.precisions[0 if widest else -1],
        local_size=(5, 3)[: len(variant.axes)],
        params={name: value for name, value in splits.items() if name in variant.parameters},
    )
    assert findings == []


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("direct", {"form": "4x", "rows": 3, "bias_width": 8}),
        ("direct", {"form": "8x", "rows": 1, "bias_width": 16}),
        ("packed_passes", {"pack": 4, "compile_shape": True, "pitch_multiple": 8}),
        ("packed_passes", {"pack": 8}),
        ("packed_passes", {"pack": 8, "storage": "image"}),
        ("packed_passes", {"pack": 1, "storage": "image"}),
    ],
    ids=str,
)
def test_the_other_forms_are_clean(opencl, name, params):
    problem = RAGGED["gemm" if name == "direct" else "reduce"]
    assert gemmlab.sanitize(problem, name, device=opencl, precision="mixed", params=params) == []


def test_gathering_from_reversed_views_and_scattering_is_clean(opencl):
    a, b = sign_matrices(5, 7, 6, (3,))
    lists = {"a_index": [2, 0], "b_index": [1, 1], "out_index": [2, 0]}
    problem = Gemm(a[::-1, ::-2], b[:, ::-1], c=signs(3, 3, 7), **lists)
    assert gemmlab.sanitize(problem, "strided", device=opencl, local_size=16) == []


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("barrier(CLK_LOCAL_MEM_FENCE);  // nobody overwrites", "//"),
        ("k < K && n < N", "n < N"),
    ],
    ids=["race", "read past the end"],
)
def test_this_shape_would_show_a_fault(opencl, old, new):
    faulty = with_bug("shared_tile", old, new)
    assert gemmlab.sanitize(RAGGED["gemm"], faulty, device=opencl, local_size=(5, 3))
