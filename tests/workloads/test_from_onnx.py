import math

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import numpy_helper, parser
from onnx.reference import ReferenceEvaluator

from gemmlab import ConfigError, Workload

CONVOLUTIONS = """
net (float[images, 4, 9, 9] x) => (float[images, 10] y) {
    a = Conv <strides = [2, 2], pads = [1, 1, 1, 1]> (x, w1)
    b = Relu (a)
    c = Conv <group = 8, pads = [1, 1, 1, 1]> (b, w2)
    d = Conv <group = 8, pads = [1, 1, 1, 1]> (c, w2)
    small = MaxPool <kernel_shape = [2, 2]> (d)
    e = GlobalAveragePool (small)
    f = Flatten (e)
    y = Gemm <transB = 1> (f, w3)
}"""
WEIGHTS = {"w1": (8, 4, 3, 3), "w2": (8, 1, 3, 3), "w3": (10, 8)}
# As PyTorch exports a split into heads: the new shape is computed in the graph.
ATTENTION = """
net (float[b, t, 32] x) => (float[?, ?, ?, ?] y) {
    q = MatMul (x, w)
    shape = Shape (q)
    first = Constant <value = int64[2] {0, 1}> ()
    outer = Gather (shape, first)
    heads = Constant <value = int64[2] {4, -1}> ()
    wanted = Concat <axis = 0> (outer, heads)
    split = Reshape (q, wanted)
    left = Transpose <perm = [0, 2, 1, 3]> (split)
    right = Transpose <perm = [0, 2, 3, 1]> (split)
    y = MatMul (left, right)
}"""


def model_of(text, weights, opset=11):
    opsets = f'"": {opset}, "my": 1, "com.microsoft": 1'
    model = parser.parse_model(f"<ir_version: 8, opset_import: [{opsets}]>{text}")
    model.graph.initializer.extend(
        numpy_helper.from_array(np.ones(shape, np.float32), name) for name, shape in weights.items()
    )
    return model


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("models") / "model.onnx"


def layers_of(work):
    return [(layer.names, str(layer.source), layer.count) for layer in work.layers]


@pytest.mark.parametrize("outside", [False, True])
def test_convolutions_pooling_and_gemm_become_problems(tmp_path, outside):
    path = tmp_path / "model.onnx"
    options = {"save_as_external_data": outside, "size_threshold": 0, "location": "weights"}
    onnx.save(model_of(CONVOLUTIONS, WEIGHTS), path, **options)
    (tmp_path / "weights").unlink(missing_ok=True)
    work = Workload.from_onnx(path, {"images": 2})
    assert layers_of(work) == [
        (("a",), "50×8×36", 1),
        (("c", "d"), "50×1×9, batch of 8", 2),
        (("e",), "mean of 2×8×4×4 over axis 2, 3", 1),
        (("y",), "2×10×8", 1),
    ]
    assert work.left_out == {"Relu": 1, "MaxPool": 1, "Flatten": 1}
    assert "Left out of the model: 1 Relu" in repr(work)


@pytest.mark.parametrize("opset", [11, 18])
def test_shapes_that_the_graph_computes_are_followed(path, opset):
    onnx.save(model_of(ATTENTION, {"w": (32, 32)}, opset), path)
    work = Workload.from_onnx(path, {"b": 2, "t": 5})
    assert layers_of(work) == [(("q",), "10×32×32", 1), (("y",), "5×5×8, batch of 8", 1)]


def test_symbolic_sizes_are_asked_for_by_name(path):
    onnx.save(model_of(ATTENTION.replace("[b, t,", "[?, t,"), {"w": (32, 32)}), path)
    with pytest.raises(ConfigError, match=r"leaves 'x\[0\]', 't' open"):
        Workload.from_onnx(path)
    with pytest.raises(ConfigError, match="no symbolic size 'tokens'"):
        Workload.from_onnx(path, {"tokens": 1})
    with pytest.raises(ConfigError, match="the size 't' must be"):
        Workload.from_onnx(path, {"x[0]": 1, "t": -1})


def test_stale_shapes_an_empty_constant_and_an_older_function_mislead_nothing(path):
    text = """net (float[batch, 16] x, float[0] roi) => (float[1, 32] y) <float[1, 16] a> {
        a = Relu (x)
        y = my.Linear (a, w)
    }
    <domain: "my", opset_import: ["": 14]>
    Linear (p, q) => (r) { r = MatMul (p, q) }"""
    onnx.save(model_of(text, {"w": (16, 32), "roi": (0,)}, 17), path)
    assert str(Workload.from_onnx(path, {"batch": 64}).problems[0]) == "GEMM 64×32×16"


def test_products_that_cannot_be_sized_or_counted_are_listed(path):
    text = """net (float[3, 9] x, bool c) => (float[?, ?] y, float[?, ?] z) {
        a = MatMul (x, w)
        b = my.Mystery (a)
        y = MatMul (b, w)
        z = If <then_branch = t () => (float[3, 9] u) { u = MatMul (x, w) },
                else_branch = e () => (float[3, 9] v) { v = Relu (x) }> (c)
    }"""
    onnx.save(model_of(text, {"w": (9, 9)}), path)
    work = Workload.from_onnx(path)
    assert work.counts == [1]
    assert {*work.left_out} == {"Mystery", "MatMul of unknown size", "If", "MatMul inside If"}
    assert repr(work).splitlines()[-2:] == [
        "Products of the model that are not timed: 1 MatMul of unknown size, 1 MatMul inside If.",
        "Left out of the model: 1 Mystery, 1 If.",
    ]


def read(path, inputs, body, sizes=None, opset=23):
    onnx.save(model_of(f"net ({inputs}) => (float[] y) {{ {body} }}", {}, opset), path)
    return Workload.from_onnx(path, sizes)


SCALES = "float s, uint8 z"
HEADS = ["5×7×8, batch of 8", "5×8×7, batch of 8"]


@pytest.mark.parametrize(
    ("inputs", "body", "titles"),
    [
        ("uint8[4,6] x, int8[6,5] w", "y = MatMulInteger (x, w)", ["4×5×6 in int8"]),
        (
            f"uint8[4,6] x, uint8[6,5] w, {SCALES}",
            "y = QLinearMatMul (x, s, z, w, s, z, s, z)",
            ["4×5×6 in int8"],
        ),
        (
            f"uint8[1,3,6,6] x, uint8[8,3,3,3] w, {SCALES}",
            "a = QLinearConv (x, s, z, w, s, z, s, z) "
            "b = com.microsoft.QLinearAdd (a, s, z, a, s, z, s, z) "
            "y = com.microsoft.QLinearGlobalAveragePool (b, s, z, s, z)",
            ["16×8×27 in int8", "mean of 1×8×4×4 over axis 2, 3"],
        ),
        (
            "int8[4,6] x, int8[5,6] w, float s, float[3,6] v",
            "a = DequantizeLinear (x, s) b = DequantizeLinear (w, s) t = Transpose (b) "
            "c = MatMul (a, t) y = MatMul (v, t)",
            ["4×5×6 in int8", "3×5×6 in q8_0"],
        ),
        (
            "float[2,3,64] x, uint8[16,2,16] w, float[32] s, float[16,4] v, float[16] g",
            "a = com.microsoft.MatMulNBits <K=64, N=16, bits=4, block_size=32> (x, w, s) "
            "b, m, d, c = com.microsoft.SkipSimplifiedLayerNormalization (a, a, g) "
            "y = MatMul (c, v)",
            ["6×16×64 in q4_0", "6×4×16"],
        ),
        (
            "float[1,100] x, float[2,3] w",
            "step = Constant <value = int64 {5}> () size = Constant <value = int64 {20}> () "
            'a = STFT (x, step, "", size) y = MatMul (a, w)',
            ["187×3×2"],
        ),
        (
            f"uint8[1,3,4,4] x, bool[1] c, uint8[8,9,1,1] w, {SCALES}",
            "a = com.microsoft.QLinearConcat <axis=1> (s, z, x, s, z, x, s, z, x, s, z) "
            "b = com.microsoft.QLinearAveragePool <kernel_shape=[2,2]> (a, s, z, s, z) "
            "d = com.microsoft.QLinearWhere (c, b, s, z, b, s, z, s, z) "
            "y = QLinearConv (d, s, z, w, s, z, s, z)",
            ["9×8×9 in int8"],
        ),
        (
            "float[1,3,6,6] x, float[8,3,3,3] w",
            'y = com.microsoft.FusedConv <activation="Relu", strides=[3,3]> (x, w)',
            ["4×8×27"],
        ),
        ("float16[4,6] x, float16[6,5] w", "y = MatMul (x, w)", ["4×5×6 in mixed"]),
        (
            "float16[1,8,4,4] x",
            "y = GlobalMaxPool (x)",
            ["max of 1×8×4×4 over axis 2, 3 in mixed"],
        ),
        (
            "int32[1,5] i, float16[9,16] e, float16[16] g, float16[16,48] w",
            'a, m = com.microsoft.EmbedLayerNormalization (i, "", e, e, "", g, g) '
            "y = com.microsoft.Attention <num_heads=2> (a, w)",
            ["5×48×16 in mixed", "5×5×8, batch of 2 in mixed", "5×8×5, batch of 2 in mixed"],
        ),
        (
            "uint8[4,6] x, int8[6,4] w, float16 s",
            "a = com.microsoft.MatMulIntegerToFloat (x, w, s, s) y = MatMul (a, a)",
            ["4×4×6 in int8", "4×4×4 in mixed"],
        ),
        (
            "int8[4,6,1,1] x, int8[6,5] w, float s",
            "a = DequantizeLinear (x, s) b = DequantizeLinear (w, s) f = Flatten (a) "
            "y = Gemm (f, b)",
            ["4×5×6 in int8"],
        ),
        *(
            (
                f"int64[1,5] i, {table} e, float[9,2] s, float[5,4] r, float[64,3] w",
                "a = com.microsoft.GatherBlockQuantized <block_size=32> (e, i, s) "
                "b = com.microsoft.QMoE (a, r) y = MatMul (b, w)",
                ["5×3×64"],
            )
            for table in ("uint4[9,64]", "uint8[9,32]")
        ),
        (
            "float[1,4,2,2] x, float[8,4,5,5] w, float[8,4,1,1] v",
            "too_large = Conv (x, w) y = Conv (x, v)",
            ["4×8×4"],
        ),
        (
            "float[2,6,5,5] x, float[6,4,3,3] w",
            "y = ConvTranspose <group=2, strides=[2,2]> (x, w)",
            ["50×36×3, batch of 2"],
        ),
        ("float[2,4,5,8] q, float[2,4,7,8] k", "y = Attention (q, k, k)", HEADS),
        (
            "float[2,5,32] q, float[2,5,16] k, float[2,2,2,8] p",
            'y, pk, pv = Attention <q_num_heads=4, kv_num_heads=2> (q, k, k, "", p, p)',
            HEADS,
        ),
        (
            "float[2,5,64] q, float[2,2,2,8] p, float[32,3] w",
            'a = com.microsoft.GroupQueryAttention <num_heads=4, kv_num_heads=2> (q, "", "", p, p) '
            "y = MatMul (a, w)",
            [*HEADS, "10×3×32"],
        ),
        (
            "float[2,5,32] q, float[2,7,32] k",
            "y = com.microsoft.MultiHeadAttention <num_heads=4> (q, k, k)",
            HEADS,
        ),
        (
            "float[2,5,64] q, float[2,2,20,8] p, int32[2] n",
            "t = Constant <value = int32 {7}> () y = com.microsoft.GroupQueryAttention "
            '<num_heads=4, kv_num_heads=2> (q, "", "", p, p, n, t)',
            HEADS,
        ),
        (
            "float[2,5,32] q, float[2,7,4,2,8] k",
            "y = com.microsoft.MultiHeadAttention <num_heads=4> (q, k)",
            HEADS,
        ),
        (
            "float[2,5,4,3,8] q",
            "y = com.microsoft.MultiHeadAttention <num_heads=4> (q)",
            ["5×5×8, batch of 8", "5×8×5, batch of 8"],
        ),
        (
            f"uint8[2,16,12,3] x, uint8[8,3,3,3] w, {SCALES}",
            "a = com.microsoft.QLinearConv <channels_last=1, strides=[2,2], pads=[1,1,1,1]> "
            "(x, s, z, w, s, z, s, z) y = com.microsoft.NhwcMaxPool <kernel_shape=[8,6]> (a)",
            ["96×8×27 in int8", "max of 2×8×6×8 over axis 1, 2"],
        ),
        (
            "float[2,5,7] x",
            "i = Constant <value = int64[1] {2}> () normalising = ReduceMean (x, i) "
            "y = ReduceMean <keepdims=0> (x, i)",
            ["mean of 2×5×7 over axis 2"],
        ),
        (
            "float[2,5,16] x, float[16,96] w, float[2,2,4,2,8] p",
            'y = com.microsoft.Attention <num_heads=4> (x, w, "", "", p)',
            ["10×96×16", *HEADS],
        ),
        (
            "float[1,32,16,32] x",
            "axes = Constant <value = int64[2] {-3, 2}> () y = ReduceMean (x, axes)",
            ["mean of 1×32×16×32 over axis 1, 2"],
        ),
    ],
)
def test_each_operator_becomes_its_products_in_its_precision(path, inputs, body, titles):
    assert [layer.title for layer in read(path, inputs, body).layers] == titles


@pytest.mark.parametrize(
    ("a", "b", "stand_ins"),
    [
        ("int8", "int8", {}),
        ("uint8", "int8", {"uint8 × int8": "int8"}),
        ("uint16", "int8", {"int8 weights": "q8_0"}),
        ("uint16", "int16", {"int16 weights": "mixed"}),
    ],
)
def test_onnx_runtimes_own_quantisers_tell_their_types(path, a, b, stand_ins):
    body = " ".join(
        f"q{v} = com.microsoft.QuantizeLinear ({v}, s, z{v}) "
        f"d{v} = com.microsoft.DequantizeLinear (q{v}, s, z{v})"
        for v in "xw"
    )
    inputs = f"float[4,6] x, float[6,5] w, float s, {a} zx, {b} zw"
    assert read(path, inputs, f"{body} y = MatMul (dx, dw)").stand_ins == stand_ins


@pytest.mark.parametrize(
    ("inputs", "body", "stored"),
    [
        ("double[4,4] x", "y = MatMul (x, x)", "double values"),
        ("int32[4,4] x", "y = MatMul (x, x)", "int32 values"),
        (
            "int8[4,4] w, float s, float[4,1] x",
            "a = DequantizeLinear (w, s) y = MatMul (a, x)",
            "int8 × float",
        ),
    ],
)
def test_what_is_only_timed_as_float32_is_named(path, inputs, body, stored):
    assert read(path, inputs, body).stand_ins == {stored: "fp32"}


@pytest.mark.parametrize(
    ("equation", "a", "b"),
    [
        ("ij,kj->ik", [3, 4], [5, 4]),
        ("ij, jk", [3, 4], [4, 5]),
        ("bhqd,bhkd->bhqk", [2, 3, 4, 5], [2, 3, 6, 5]),
        ("...qd,...kd->...qk", [2, 3, 4, 5], [1, 6, 5]),
        ("bnhd,hdo->bno", [2, 3, 4, 5], [4, 5, 6]),
    ],
)
def test_an_einsum_has_as_many_results_and_terms_as_numpys(path, equation, a, b):
    work = read(path, f"float{a} a, float{b} b", f'y = Einsum <equation = "{equation}"> (a, b)')
    expected, (problem,) = np.einsum(equation, np.ones(a), np.ones(b)), work.problems
    assert (math.prod(problem.shape), problem.k) == (expected.size, expected.max())


def test_an_einsum_that_sums_nothing_is_no_product(path):
    work = read(
        path, "float[4,4] a", 'b = Einsum <equation = "ij,ij->ij"> (a, a) y = MatMul (b, a)'
    )
    assert [layer.title for layer in work.layers] == ["4×4×4"]
    assert work.caveats == ["Left out of the model: 1 element-wise Einsum."]


def test_a_size_may_be_0_and_one_that_depends_on_the_data_may_be_given(path):
    inputs = "float[past,8] p, float[4,8] x, float[8,2] w, bool[4] keep"
    body = (
        "all = Concat <axis=0> (p, x) a = MatMul (all, w) e = MatMul (p, w) "
        "some = Compress <axis=0> (x, keep) y = MatMul (some, w)"
    )
    work = read(path, inputs, body, {"past": 0})
    assert (work.names, work.left_out["empty MatMul"]) == (["a"], 1)
    assert "can be given like symbolic ones: 'some[0]'" in repr(work)
    assert str(read(path, inputs, body, {"past": 0, "some[0]": 3}).layers[1].source) == "3×2×8"


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.data())
def test_a_convolution_has_as_many_terms_as_onnx_itself_adds(path, data):
    groups, inputs, outputs, images, window, stride, dilation = (
        data.draw(st.integers(1, 3)) for _ in range(7)
    )
    plane = data.draw(st.lists(st.integers(7, 9), min_size=1, max_size=2))
    x, axes = [images, groups * inputs, *plane], len(plane)
    options = f"group = {groups}, strides = {[stride] * axes}, dilations = {[dilation] * axes}"
    text = f"net (float{x} x) => (float[] y) {{ y = Conv <{options}> (x, w) }}"
    model = model_of(text, {"w": (groups * outputs, inputs, *[window] * axes)})
    onnx.save(model, path)
    (y,) = ReferenceEvaluator(model).run(None, {"x": np.ones(x, np.float32)})
    (problem,) = Workload.from_onnx(path).problems
    assert (math.prod(problem.shape), problem.k, problem.n) == (y.size, y.max(), outputs)


@settings(max_examples=60, derandomize=True, deadline=2000)
@given(st.integers(0, 700), st.integers(0, 700), st.binary(max_size=3))
def test_a_damaged_model_gives_layers_or_a_clear_error(path, at, kept, junk):
    data = model_of(ATTENTION, {"w": (32, 4)}).SerializeToString()
    path.write_bytes(data[:at] + junk + data[at + len(junk) :][: None if junk else kept])
    try:
        count, refusal = len(Workload.from_onnx(path, {"b": 2, "t": 5})), ""
    except ConfigError as error:
        count, refusal = 0, str(error)
    assert count in (1, 2) or "model.onnx" in refusal
