"""The problems in ONNX's operators and in ONNX Runtime's own, from the shapes of their inputs.

A shape that is not known raises `LookupError`, and one that makes no sense `ValueError`.
"""

import math
import sys
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx

from gemmlab.workloads.shapes import GemmShape, Shape, reduction

Sizes = tuple[int, ...]

DOMAINS = ("", "ai.onnx", "com.microsoft")
#: Their scales and zero points come between the two operands.
_WEIGHTS_AT_3 = ("QLinearMatMul", "QLinearConv", "QGemm")
INTEGER_PRODUCTS = (
    *_WEIGHTS_AT_3,
    *("MatMulInteger", "MatMulIntegerToFloat", "DynamicQuantizeMatMul", "ConvInteger"),
    "QAttention",
)
#: The input whose type the output has, where that is not the first.
_TYPED_LIKE = {
    "EmbedLayerNormalization": 2,
    "GatherBlockQuantized": 2,
    "MatMulIntegerToFloat": 2,
    "QAttention": 3,
}
#: ONNX Runtime's operators, each with the standard one that makes its shape from these inputs.
_STANDARD: dict[str, tuple[str, Container[int]]] = {
    "FusedConv": ("Conv", (0, 1)),
    "QuantizeLinear": ("QuantizeLinear", (0, 1, 2)),
    "DequantizeLinear": ("DequantizeLinear", (0, 1, 2)),
    "QLinearAdd": ("Add", (0, 3)),
    "QLinearMul": ("Mul", (0, 3)),
    "QLinearWhere": ("Where", (0, 1, 4)),
    "QLinearConcat": ("Concat", range(2, sys.maxsize, 3)),
    "QLinearAveragePool": ("AveragePool", (0,)),
    "QLinearConv": ("QLinearConv", range(9)),
    "NhwcMaxPool": ("MaxPool", (0,)),
}


@dataclass(frozen=True)
class Operator:
    """A node, with what is known of the graph's values."""

    node: onnx.NodeProto
    shapes: Mapping[str, Sizes]
    constants: Mapping[str, Any]
    types: Mapping[str, onnx.TypeProto]

    def has(self, place: int) -> bool:
        return any(self.node.input[place : place + 1])

    def input(self, place: int) -> Sizes:
        return self.shapes[self.node.input[place]]

    def type_of(self, name: str) -> str:
        kind = self.types.get(name, onnx.TypeProto()).tensor_type.elem_type
        return str(onnx.TensorProto.DataType.Name(kind)).lower()

    def option(self, name: str, default: Any = None) -> Any:
        """Without a default it must be there."""
        options = {each.name: each for each in self.node.attribute}
        if name not in options and default is not None:
            return default
        return onnx.helper.get_attribute_value(options[name])

    @property
    def output(self) -> Sizes:
        return self.shapes[self.node.output[0]]

    @property
    def has_channels_last(self) -> bool:
        return bool(self.option("channels_last", self.node.op_type.startswith("Nhwc")))

    @property
    def typed_like(self) -> str:
        return str(self.node.input[_TYPED_LIKE.get(self.node.op_type, 0)])

    @property
    def weights_at(self) -> int:
        return 3 if self.node.op_type in _WEIGHTS_AT_3 else 1


@dataclass(frozen=True)
class Reading:
    #: By what is added to the node's name.
    problems: Mapping[str, Shape] = field(default_factory=dict)
    #: The first output's shape, for operators that onnx's inference does not know.
    output: Sizes | None = None


def read_operator(operator: Operator) -> Reading:
    reader = _READERS.get(operator.node.op_type) if operator.node.domain in DOMAINS else None
    return reader(operator) if reader else Reading()


def standard_nodes(operator: Operator) -> list[onnx.NodeProto]:
    """The node, or some with the same shapes that onnx's inference knows."""
    node, make = operator.node, onnx.helper.make_node
    if node.op_type == "STFT":  # older releases of onnx infer with the wrong default
        return [make("STFT", node.input, node.output, onesided=operator.option("onesided", 1))]
    if node.domain != "com.microsoft" or node.op_type not in _STANDARD:
        return [node]
    name, places = _STANDARD[node.op_type]
    inputs = [each for place, each in enumerate(node.input) if place in places]
    same = onnx.NodeProto(op_type=name, input=inputs, output=node.output, attribute=node.attribute)
    if not operator.has_channels_last:
        return [same]
    last = len(operator.shapes.get(inputs[0], ())) - 1
    if last < 2:
        return [node]
    same.input[0], same.output[0] = " channels first", " their result"
    return [
        make("Transpose", inputs[:1], same.input[:1], perm=[0, last, *range(1, last)]),
        same,
        make("Transpose", same.output[:1], node.output[:1], perm=[0, *range(2, last + 1), 1]),
    ]


def _product(a: Sizes, b: Sizes) -> Reading:
    (*rows, k), (*b_batch, depth, n) = a, b if len(b) > 1 else (*b, 1)
    if k != depth:
        raise ValueError("the operands do not fit")
    *a_batch, m = rows or [1]
    batch = np.broadcast_shapes(tuple(a_batch), tuple(b_batch))
    # Engines make one tall product of those that share their weights.
    is_shared = math.prod(b_batch) == 1
    shape = GemmShape(math.prod(rows), n, k) if is_shared else GemmShape(m, n, k, math.prod(batch))
    return Reading({"": shape}, (*batch, *rows[-1:], *([n] if len(b) > 1 else [])))


def _matmul(operator: Operator) -> Reading:
    def operand(place: int, letter: str) -> Sizes:
        sizes = operator.input(place)
        if operator.option(f"transBatch{letter}", 0):
            sizes = (*sizes[1:-1], sizes[0], sizes[-1])
        return (*sizes[:-2], *sizes[:-3:-1]) if operator.option(f"trans{letter}", 0) else sizes

    return _product(operand(0, "A"), operand(operator.weights_at, "B"))


def _packed_matmul(operator: Operator) -> Reading:
    """The weights are bytes, and their sizes are attributes."""
    return _product(operator.input(0), (operator.option("K"), operator.option("N")))


def _convolution(operator: Operator) -> Reading:
    filters, *window = operator.input(operator.weights_at)
    groups = max(operator.option("group", 1), 1)
    if min(operator.output) < 0:
        raise ValueError("the window is larger than the picture")
    positions = math.prod(operator.output) // filters  # wherever the channels' axis is
    return Reading({"": GemmShape(positions, filters // groups, math.prod(window), groups)})


def _transposed_convolution(operator: Operator) -> Reading:
    """Each input position times all the filters, before col2im adds the overlapping results."""
    (images, _, *plane), (channels, *window) = operator.input(0), operator.input(1)
    groups = max(operator.option("group", 1), 1)
    shape = GemmShape(images * math.prod(plane), math.prod(window), channels // groups, groups)
    return Reading({"": shape})


def _einsum(operator: Operator) -> Reading:
    if len(operator.node.input) != 2:
        return Reading()
    terms, arrow, result = operator.option("equation").decode().replace(" ", "").partition("->")
    a, b = map(_labelled, terms.split(","), (operator.input(0), operator.input(1)))
    named = {label for label in (*a, *b) if isinstance(label, str)}
    summed = named - set(result) if arrow else {label for label in named if terms.count(label) > 1}
    if arrow and "..." not in result:
        summed = {*a, *b} - set(result)
    if not summed:
        return Reading()
    # An axis of size 1 is broadcast, and so is not shared.
    left, right = ({label for label, size in each.items() if size != 1} for each in (a, b))
    sizes = {label: a[label] for label in left} | {label: b[label] for label in right}
    shared = left & right
    m, n, k, batch = (
        math.prod(sizes[label] for label in labels)
        for labels in (
            left - right - summed,
            right - left - summed,
            shared & summed,
            shared - summed,
        )
    )
    return Reading({"": GemmShape(m, n, k, batch)})


def _labelled(term: str, sizes: Sizes) -> dict[Any, int]:
    """The axes of an ellipsis are numbered from its end, as they are broadcast."""
    before, ellipsis, after = term.partition("...")
    middle = range(len(before) + len(after) - len(sizes), 0) if ellipsis else ()
    return dict(zip([*before, *middle, *after], sizes, strict=True))


def _heads(queries: Sizes, keys: int, value_size: int) -> dict[str, Shape]:
    """`queries` are (batch, heads, tokens, head size). A causal mask is taken to save nothing."""
    batch, heads, tokens, size = queries
    return {
        ".scores": GemmShape(tokens, keys, size, batch * heads),
        ".context": GemmShape(tokens, value_size, keys, batch * heads),
    }


def _split(sizes: Sizes, heads: Callable[[], int]) -> Sizes:
    """(batch, tokens, width) as (batch, heads, tokens, head size), unless it is that already."""
    if len(sizes) == 4:
        return sizes
    batch, tokens, width = sizes
    return batch, heads(), tokens, width // heads()


def _attention(operator: Operator) -> Reading:
    """Queries, keys and values come apart, side by side, or packed along a fourth axis."""
    name = operator.node.op_type
    heads = "q_num_heads" if name == "Attention" else "num_heads"
    shared = "num_heads" if name == "MultiHeadAttention" else "kv_num_heads"
    if len(packed := operator.input(1 if operator.has(1) else 0)) == 5:
        (batch, tokens, *_), (_, keys, count, _, size) = operator.input(0), packed
        queries: Sizes = batch, count, tokens, size
    elif operator.has(1):
        queries = _split(operator.input(0), lambda: operator.option(heads))
        *_, keys, size = _split(operator.input(2), lambda: operator.option(shared))
    else:
        (batch, keys, width), count = operator.input(0), operator.option(heads)
        size = width // (count + 2 * operator.option(shared))
        queries = batch, count, keys, size
    past = {"Attention": 4, "MultiHeadAttention": 6, "GroupQueryAttention": 3}[name]
    # The past may be a buffer with room to spare, so the total that is stated comes first.
    total = operator.node.input[6] if name == "GroupQueryAttention" and operator.has(6) else ""
    if total in operator.constants:
        keys = max(keys, operator.constants[total].item())
    elif operator.has(past):
        keys += operator.input(past)[2]
    return Reading(_heads(queries, keys, size), (queries[0], queries[2], queries[1] * size))


def _projected_attention(operator: Operator) -> Reading:
    """ONNX Runtime's Attention also makes its queries, keys and values."""
    if operator.node.domain != "com.microsoft":
        return _attention(operator)
    (batch, tokens, width), (_, columns) = operator.input(0), operator.input(1)
    heads = operator.option("num_heads")
    query, _, value = operator.option("qkv_hidden_sizes", [columns // 3 for _ in "qkv"])
    past = 8 if operator.node.op_type == "QAttention" else 4
    keys = tokens + (operator.input(past)[3] if operator.has(past) else 0)
    products = _heads((batch, heads, tokens, query // heads), keys, value // heads)
    projection = GemmShape(batch * tokens, columns, width)
    return Reading({"": projection, **products}, (batch, tokens, value))


def _global_pooling(operator: Operator) -> Reading:
    """Exporters also write it as a window as large as the picture."""
    name, before = operator.node.op_type, operator.input(0)
    first = 1 if operator.has_channels_last else 2
    plane = range(first, first + len(before) - 2)
    after = tuple(1 if axis in plane else size for axis, size in enumerate(before))
    if "Global" not in name:
        window = zip(operator.option("kernel_shape"), (before[axis] for axis in plane), strict=True)
        if operator.output != after or any(reach < side for reach, side in window):
            return Reading()
    return Reading({"": reduction(before, plane, "max" if "Max" in name else "mean")}, after)


def _pooling_reduction(operator: Operator) -> Reading:
    """A mean or an extreme over a picture or a sequence, with its channels first or last."""
    before = operator.input(0)
    given = operator.constants[operator.node.input[1]] if operator.has(1) else []
    axes = sorted(int(axis) % len(before) for axis in operator.option("axes", given))
    planes = [list(range(first, first + len(before) - 2)) for first in (1, 2)]
    # A sequence's mean that keeps its axis is most often a part of a normalisation.
    if len(before) < 3 + operator.option("keepdims", 1) or axes not in planes:
        return Reading()
    op = operator.node.op_type.removeprefix("Reduce").lower()
    return Reading({"": reduction(before, axes, op)})


def _element_wise(operator: Operator) -> Reading:
    return Reading(output=operator.input(0))


def _recurrent(operator: Operator) -> Reading:
    (steps, batch, _), directions = operator.input(0), operator.input(1)[0]
    return Reading(output=(steps, directions, batch, operator.option("hidden_size")))


def _spectrogram(operator: Operator) -> Reading:
    """PyTorch exports a signal with two axes, which onnx's inference does not take."""
    batch, length = operator.input(0)
    step, size = (int(operator.constants[operator.node.input[place]]) for place in (1, 3))
    bins = size // 2 + 1 if operator.option("onesided", 1) else size
    return Reading(output=(batch, (length - size) // step + 1, bins, 2))


def _embedding(operator: Operator) -> Reading:
    return Reading(output=(*operator.input(0), operator.input(2)[-1]))


def _quantised_embedding(operator: Operator) -> Reading:
    """A table of bytes may hold several values in each."""
    (*table, width), axis = operator.input(0), operator.option("gather_axis", 0)
    is_bytes = operator.type_of(operator.node.input[0]) == "uint8"
    table.append(width * 8 // operator.option("bits", 4) if is_bytes else width)
    return Reading(output=(*table[:axis], *operator.input(1), *table[axis:][1:]))


_READERS: dict[str, Callable[[Operator], Reading]] = {
    name: reader
    for reader, names in [
        (_matmul, "MatMul MatMulInteger QLinearMatMul Gemm FusedMatMul FusedGemm QGemm"),
        (_matmul, "MatMulIntegerToFloat DynamicQuantizeMatMul"),
        (_packed_matmul, "MatMulNBits MatMulBnb4"),
        (_convolution, "Conv ConvInteger QLinearConv FusedConv"),
        (_transposed_convolution, "ConvTranspose"),
        (_einsum, "Einsum"),
        (_attention, "MultiHeadAttention GroupQueryAttention"),
        (_projected_attention, "Attention QAttention"),
        (_global_pooling, "GlobalAveragePool GlobalMaxPool AveragePool MaxPool"),
        (_global_pooling, "QLinearGlobalAveragePool QLinearAveragePool NhwcMaxPool"),
        (_pooling_reduction, "ReduceMean ReduceMax ReduceMin"),
        # These have no problem, but the shapes after them depend on theirs.
        (_element_wise, "Gelu BiasGelu FastGelu QuickGelu RotaryEmbedding LayerNormalization"),
        (_element_wise, "SimplifiedLayerNormalization SkipSimplifiedLayerNormalization"),
        (_element_wise, "SkipLayerNormalization QLinearSigmoid QLinearLeakyRelu QLinearSoftmax"),
        (_element_wise, "MoE QMoE"),
        (_recurrent, "DynamicQuantizeLSTM"),
        (_spectrogram, "STFT"),
        (_embedding, "EmbedLayerNormalization"),
        (_quantised_embedding, "GatherBlockQuantized"),
    ]
    for name in names.split()
}
