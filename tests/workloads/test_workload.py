import tracemalloc

import numpy as np
import pytest

import gemmlab
from gemmlab import ConfigError, Gemm, Reduce, Workload
from gemmlab.workloads.wording import short_names
from tests.runtime.timers import apart


def test_equal_problems_merge_and_others_do_not():
    one, other = Gemm.random(4, 5, 6), Gemm.random(4, 5, 6, seed=1)
    given = [one, other, Gemm(one.a, one.b), (7, 8, 9), [7, 8, 9], Reduce(np.ones(5))]
    work = Workload(given, names=list("abcdef"))
    assert (work.names, work.counts) == (["a", "b", "d", "f"], [2, 1, 2, 1])
    assert work.layers[0].names == ("a", "c")
    assert work.problems[0] is one
    assert [str(each) for each in work.problems[2:]] == ["GEMM 7×8×9", "sum of 5"]


def peak_of_a_walk_over_many_layers():
    tracemalloc.start()
    try:
        work = Workload([(256, 256 + layer, 256) for layer in range(200)])
        assert sum(problem.n for problem in work.problems) == sum(range(256, 456))
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_operands_are_made_one_layer_at_a_time():
    # Python remakes its table of names now and then, which after many tests outweighs a layer.
    peak = apart(peak_of_a_walk_over_many_layers)
    assert peak < 8 * 4 * 256 * (256 + 455)


@pytest.mark.parametrize(
    ("name", "layers", "multiply_adds"),
    [("resnet50", 55, 4.089e9), ("mobilenet", 29, 569e6), ("transformer", 8, 931e6)],
)
def test_a_shipped_network_has_its_known_work(name, layers, multiply_adds):
    work = Workload.shipped(name)
    assert sum(work.counts) == layers
    assert sum(layer.work for layer in work.layers) / 2 == pytest.approx(multiply_adds, rel=1e-3)
    assert eval(work.recipe, {"gemmlab": gemmlab}).layers == work.layers


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (([],), "at least one problem"),
        (("layers.csv",), "Workload.from_csv"),
        (([(1, 2)],), r"sizes \(M, N, K\)"),
        (([(1, 2, 0)],), "at least 1"),
        (([(1, 2, 3)], ["a", "b"]), "1 problems, but 2 names"),
        (([(1, 2, 3)], [7]), "must be text"),
        (([(1, 2, 3)], ["a"], [0]), "count of 'a'"),
        (([(size, 1, 1) for size in range(1, 10_002)],), "takes 10,000 problems"),
    ],
)
def test_a_bad_workload_is_refused_with_the_cause(arguments, cause):
    with pytest.raises(ConfigError, match=cause):
        Workload(*arguments)


def test_long_names_keep_what_sets_them_apart():
    names = [
        f"/model/encoder/layer.{block}/attention/self/{part}/MatMul_quant_output_scale"
        for block in range(12)
        for part in ("query", "key", "value")
    ]
    short = short_names([[name] for name in names], 32)
    assert max(map(len, short)) <= 32
    assert all(".11" in name for name in short[-3:])
    assert all("query" in name for name in short[::3])
    assert (
        short_names([["a" * 99 + "b" + "a" * 99], ["a" * 199], ["c", "d"]], 32)[2] == "c and 1 more"
    )
    assert len({*short_names([["a" * 99 + "b" + "a" * 99], ["a" * 199]], 32)}) == 2
