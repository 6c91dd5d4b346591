import copy
import gc
import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

import gemmlab
from gemmlab import ConfigError, Gemm
from gemmlab.problems import PRECISIONS

FP32 = PRECISIONS["fp32"]


def integers(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).integers(-9, 10, shape).astype(np.float32)


def answer(problem):
    return problem.reference(FP32).value.reshape(problem.shape)


@settings(max_examples=150)
@given(
    npst.mutually_broadcastable_shapes(signature=np.matmul.signature, min_side=0, max_side=3),
    st.booleans(),
)
def test_shapes_and_broadcasting_are_those_of_matmul(shapes, with_epilogue):
    a, b = (integers(*shape, seed=seed) for seed, shape in enumerate(shapes.input_shapes))
    expected, options = a @ b, {}
    if with_epilogue:
        c, bias = integers(*shapes.result_shape), integers(*b.shape[-1:] if b.ndim > 1 else ())
        expected = 2 * expected - 3 * c + bias
        options = {"alpha": 2, "beta": -3, "c": c, "bias": bias}
    problem = Gemm(a, b, **options)
    assert problem.shape == shapes.result_shape
    np.testing.assert_array_equal(answer(problem), expected, strict=False)
    assert problem.flops == 2 * np.size(expected) * a.shape[-1]


def test_the_reference_starts_from_the_values_as_they_are_stored():
    problem = Gemm([[2049.0, 0.1]], [[1.0], [1.0]])
    assert problem.with_numpy("float16") == 2048 + float(np.float16(0.1))
    assert problem.with_numpy("float32") == 2049 + float(np.float32(0.1))


def test_index_lists_gather_from_the_flattened_batches_and_scatter():
    a, b = integers(2, 2, 3, 4), integers(3, 4, 5)
    problem = Gemm(a, b, a_index=[3, 0, 3], b_index=[1, 1, 2], out_index=[2, 0, 1])
    products = a.reshape(4, 3, 4)[[3, 0, 3]] @ b[[1, 1, 2]]
    np.testing.assert_array_equal(answer(problem)[[2, 0, 1]], products)


def test_slots_that_get_no_product_keep_c_unscaled():
    a, b, c = integers(2, 3, 4), integers(4, 5), integers(2, 2, 3, 5)
    expected = c.reshape(4, 3, 5).copy()
    expected[[3, 1]] = a @ b + 0.5 * expected[[3, 1]]
    problem = Gemm(a, b, beta=0.5, c=c, out_index=[3, 1])
    np.testing.assert_array_equal(answer(problem), expected.reshape(c.shape))


def test_c_gives_the_shape_of_the_output_when_every_slot_is_written_too():
    a, b, c = integers(4, 3, 2), integers(2, 5), integers(2, 2, 3, 5)
    problem = Gemm(a, b, beta=1, c=c, out_index=[3, 2, 1, 0])
    np.testing.assert_array_equal(answer(problem), (a @ b)[::-1].reshape(c.shape) + c)


def test_empty_index_lists_ask_for_no_product():
    assert Gemm(integers(2, 3, 4), integers(4, 5), a_index=[], out_index=[]).shape == (0, 3, 5)


def test_nan_in_c_does_not_reach_the_answer_without_beta():
    problem = Gemm(np.eye(2), np.eye(2), c=np.full((2, 2), np.nan))
    np.testing.assert_array_equal(answer(problem), np.eye(2))


@pytest.mark.parametrize("alpha", [2, np.float16(2), np.int8(2), np.array(2.0), np.longdouble(2)])
def test_alpha_is_any_real_scalar(alpha):
    assert Gemm([1], [1], alpha=alpha).alpha == 2


SQUARE, STACK = np.ones((2, 2)), np.ones((3, 2, 2))


@pytest.mark.parametrize(
    ("a", "b", "options", "words"),
    [
        (np.ones((2, 3)), np.ones((4, 5)), {}, "3 columns must match b's 4 rows"),
        (np.ones((2, 3)), np.ones((5, 3)), {}, "b transposed"),
        (2.0, SQUARE, {}, "both need an axis"),
        (STACK, np.ones((2, 2, 2)), {}, r"\(3,\) of a and \(2,\) of b do not broadcast"),
        (SQUARE * 1j, SQUARE, {}, "a is complex"),
        (SQUARE, SQUARE.astype(object), {}, "b holds object"),
        ([["1", "2"]], SQUARE, {}, "not real numbers"),
        ([[1, 2], [3]], SQUARE, {}, "not a rectangular array"),
        (np.ma.masked_equal(np.eye(2), 0), SQUARE, {}, "masked"),
        (SQUARE, SQUARE, {"beta": 1}, "no c to scale"),
        (SQUARE, SQUARE, {"alpha": np.nan}, "alpha must be"),
        (SQUARE, SQUARE, {"alpha": 10**400}, "alpha must be"),
        (SQUARE, SQUARE, {"alpha": 1e-50}, "alpha must be"),
        (SQUARE, SQUARE, {"alpha": "2"}, "alpha must be"),
        (SQUARE, SQUARE, {"beta": 1, "c": np.ones(3)}, r"\(3,\), which does not broadcast"),
        (SQUARE, SQUARE, {"bias": np.ones((2, 1))}, "each of the 2 columns"),
        (STACK, SQUARE, {"a_index": [0, 3]}, r"a_index\[1\] is 3, out of range"),
        (STACK, SQUARE, {"a_index": [-1]}, "out of range"),
        (STACK, SQUARE, {"a_index": [0.0]}, "whole numbers"),
        (STACK, SQUARE, {"a_index": [True, False, True]}, "whole numbers"),
        (STACK, STACK, {"a_index": [0], "b_index": [0, 1]}, "1 entries and b_index 2"),
        (STACK, STACK, {"a_index": [0, 1]}, "pass b_index too"),
        (STACK, SQUARE, {"out_index": [0, 1]}, "2 entries for 3 products"),
        (STACK, SQUARE, {"out_index": [0, 1, 1]}, "repeats slot 1"),
    ],
)
def test_a_refusal_names_its_cause(a, b, options, words):
    with pytest.raises(ConfigError, match=words):
        Gemm(a, b, **options)


@pytest.mark.parametrize("size", [-1, 2.5, True, "8"])
def test_random_takes_whole_sizes(size):
    with pytest.raises(ConfigError, match="n must be a whole number"):
        Gemm.random(2, size, 2)


@pytest.mark.parametrize(
    "make",
    [
        lambda one: Gemm.random(10**6, 10**6, 10**6),
        lambda one: Gemm.random(10**7, 10**7, 1),
        lambda one: Gemm.random(1, 1, 1, batch=10**13),
        lambda one: Gemm(one((10**7, 10**7)), one((10**7, 1))),
        lambda one: Gemm(one((10**7, 1, 1, 1)), one((10**7, 1, 1))),
    ],
)
def test_a_problem_too_big_for_the_host_is_refused_before_anything_is_allocated(make):
    tracemalloc.start()
    try:
        with pytest.raises(ConfigError, match=r"needs about [\d,.]+ TiB .* is free"):
            make(lambda shape: np.broadcast_to(np.float32(1), shape))
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()


def test_later_edits_of_the_inputs_change_nothing():
    arrays = {"a": integers(2, 3, 4), "b": integers(4, 5), "c": integers(3, 5), "bias": integers(5)}
    index = np.array([1, 0])
    expected = (arrays["a"] @ arrays["b"])[index] + arrays["c"] + arrays["bias"]
    problem = Gemm(**arrays, beta=1, a_index=index)
    for values in (*arrays.values(), index):
        values[...] = 0
    np.testing.assert_array_equal(answer(problem), expected)


def test_a_problem_is_read_only():
    problem = Gemm.random(2, 2, 2)
    with pytest.raises(ValueError, match="read-only"):
        problem.a[0, 0] = 1
    with pytest.raises(AttributeError, match="read-only"):
        problem.alpha = 2


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda p: pickle.loads(pickle.dumps(p))])
def test_a_copy_stands_alone(duplicate):
    original = Gemm.random(3, 4, 5)
    expected = original.reference(FP32).magnitude
    original.reference(PRECISIONS["mixed"])
    twin = duplicate(original)
    del original
    gc.collect()
    np.testing.assert_allclose(twin.reference(PRECISIONS["mixed"]).magnitude, expected, 1e-2)
    assert not twin.a.flags.writeable


def test_the_fingerprint_follows_values_and_options_but_not_memory_order():
    a, b = integers(3, 4), integers(4, 5)
    same = {Gemm(a, b).fingerprint, Gemm(np.asfortranarray(a), b).fingerprint}
    others = {Gemm(a + 1, b).fingerprint, Gemm(a, b, alpha=2).fingerprint}
    assert (len(same), len(same | others)) == (1, 3)


@pytest.mark.parametrize("options", [{}, {"batch": 2, "seed": 7}, {"batch": (2, 3)}])
def test_the_recipe_makes_the_same_problem(options):
    problem = Gemm.random(3, 4, 5, **options)
    again = eval(problem.recipe, {"gemmlab": gemmlab})
    assert again.fingerprint == problem.fingerprint
