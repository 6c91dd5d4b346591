"""Every GEMM variant is exact on ±1 operands, whatever the shape and the configuration."""

from hypothesis import given, settings
from hypothesis import strategies as st

from gemmlab import Gemm
from tests.helpers import signs
from tests.kernels.cases import assert_same, everywhere, output_of
from tests.kernels.drawing import EXAMPLES, nearest_job, options, sizes

BATCHES = st.sampled_from([((2,), ()), ((), ()), ((3,), (3,)), ((), (2,)), ((2, 1), (1, 2))])


@everywhere("gemm")
@settings(max_examples=EXAMPLES)
@given(data=st.data())
def test_signs_multiply_exactly(variant, device, data):
    chosen = data.draw(options(variant))
    m, n, k = (data.draw(sizes(140), label=size) for size in "mnk")
    a_batch, b_batch = data.draw(BATCHES)
    # Sizes 4 apart compile to the same program, so the further shapes cost next to nothing.
    for rows, columns, depth in ((m, n, k), (m + 37, n + 68, k + 44), (1, n % 4, k % 4)):
        a, b = signs(*a_batch, rows, depth), signs(*b_batch, depth, columns, seed=1)
        assert_same(output_of(nearest_job(Gemm(a, b), variant, device, chosen)), a @ b)
