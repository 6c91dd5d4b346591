"""The products and the global poolings of an ONNX model, each in the precision that it has."""

from collections.abc import Mapping
from pathlib import Path

import onnx
import onnx.inliner
from google.protobuf.message import DecodeError

from gemmlab.errors import ConfigError
from gemmlab.support.sizes import whole_number
from gemmlab.workloads.onnx_operators import INTEGER_PRODUCTS, Operator, read_operator
from gemmlab.workloads.onnx_shapes import Shapes, nested
from gemmlab.workloads.shapes import Model, NamedShape
from gemmlab.workloads.wording import is_product

_HALVES = {"float16": "mixed", "bfloat16": "bf16"}
#: What may stand between a product and the `DequantizeLinear` of its operand.
_REARRANGING = ("Transpose", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Cast", "Identity")
#: By their operands, those that gave no problem because they are no product.
_PLAIN_EINSUMS = {1: "one-operand Einsum", 2: "element-wise Einsum"}
_MOST_NAMED = 4


def read_model(path: Path, sizes: Mapping[str, int]) -> Model:
    given = {name: whole_number(f"the size {name!r}", size) for name, size in sizes.items()}
    try:
        proto = onnx.load(path, format="protobuf", load_external_data=False)
    except DecodeError:
        raise ConfigError(f"{path} is not an ONNX model, or was cut short") from None
    if not proto.graph.node:
        raise ConfigError(f"{path} is not an ONNX model with any operator in it")
    try:
        model = _Reader(_inlined(proto) if proto.functions else proto, given, path).read()
    except ConfigError:
        raise
    except Exception as error:  # onnx has many kinds of error for a model that makes no sense
        raise ConfigError(f"onnx cannot work out the shapes in {path}: {error}") from None
    if not model.layers:
        found = ", ".join(f"{count} {name}" for name, count in model.left_out.most_common(12))
        lack = f"{path} has no product or global pooling that gemmlab can size, only {found}."
        raise ConfigError(" ".join([lack, *model.notes]))
    return model


def _inlined(proto: onnx.ModelProto) -> onnx.ModelProto:
    # To convert a function of an older opset, the inliner must be told each weight's type.
    proto.graph.value_info.extend(
        onnx.helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)
        for tensor in proto.graph.initializer
    )
    return onnx.inliner.inline_local_functions(proto, True)


class _Reader:
    def __init__(self, proto: onnx.ModelProto, sizes: Mapping[str, int], path: Path) -> None:
        self._graph, self._sizes, self._path = proto.graph, sizes, path
        self._shapes, self._model = Shapes(proto, sizes, path.parent), Model()
        #: The type in which each dequantised value was stored.
        self._quantised: dict[str, str] = {}
        #: The sizes for want of which products were left out.
        self._wanted: dict[str, None] = {}

    def read(self) -> Model:
        shapes = self._shapes
        missing = list(dict.fromkeys(s for each in shapes.open_sizes.values() for s in each))
        self._refuse_unknown([name for name in self._sizes if not name.endswith("]")], missing)
        if missing:
            raise ConfigError(
                f"{self._path} leaves {', '.join(map(repr, missing))} open; give each a value, as "
                f"in sizes={dict.fromkeys(missing, 1)}, or --size {missing[0]}=1 in a command"
            )
        for operator in shapes.walk(self._graph.node):
            self._add(operator)
        self._refuse_unknown(list(self._sizes), list(self._wanted))
        if wanted := list(self._wanted)[:_MOST_NAMED]:
            self._model.notes.append(
                "Sizes that depend on the data can be given like symbolic ones: "
                f"{', '.join(map(repr, wanted))}."
            )
        return self._model

    def _refuse_unknown(self, names: list[str], missing: list[str]) -> None:
        if unknown := [name for name in names if name not in self._shapes.used]:
            has = ", ".join(map(repr, [*sorted(self._shapes.used), *missing])) or "none"
            raise ConfigError(f"{self._path} has no symbolic size {unknown[0]!r}; it has {has}")

    def _add(self, operator: Operator) -> None:
        node, left_out = operator.node, self._model.left_out
        name = str(node.op_type)
        if name == "DequantizeLinear":
            self._quantised[node.output[0]] = operator.type_of(node.input[0])
        elif name in _REARRANGING and node.input[0] in self._quantised:
            self._quantised[node.output[0]] = self._quantised[node.input[0]]
        # They run a number of times that is not known.
        inside = (inner.op_type for inner in nested(node))
        left_out.update(f"{each} inside {name}" for each in inside if is_product(each))
        try:
            problems = read_operator(operator).problems
        except (LookupError, ValueError, ArithmeticError):
            left_out[f"{name} of unknown size" if is_product(name) else name] += 1
            for each in node.input if is_product(name) else ():
                self._wanted |= dict.fromkeys(self._shapes.open_sizes.get(each, ()))
            return
        for part, shape in problems.items():
            if not shape.flops:
                left_out[f"empty {name}"] += 1
                continue
            precision = self._precision(operator, shape.kind == "gemm" and not part)
            label = str(node.name or node.output[0]) + part
            self._model.layers.append(NamedShape(label, shape, 1, precision))
        if not problems and name != "Constant":
            left_out[_PLAIN_EINSUMS.get(len(node.input), name) if name == "Einsum" else name] += 1

    def _precision(self, operator: Operator, has_weights: bool) -> str | None:
        """None for float32, which leaves the choice to the kernel."""
        node, stand_ins = operator.node, self._model.stand_ins
        if node.op_type in ("MatMulNBits", "MatMulBnb4"):
            bits, block = operator.option("bits", 4), operator.option("block_size", 32)
            stored = f"{node.op_type} of {bits} bits in blocks of {block}"
            return stand_ins.setdefault(stored, "q8_0" if bits > 6 else "q4_0")
        if not has_weights:
            return self._plain(operator.type_of(operator.typed_like))
        operands = node.input[0], node.input[operator.weights_at]
        a, b = (self._quantised.get(name, "") for name in operands)
        if node.op_type in INTEGER_PRODUCTS:
            a, b = map(operator.type_of, operands)
        if node.op_type == "DynamicQuantizeMatMul":  # it quantises its first operand itself
            a = "uint8"
        if not b:
            plain = self._plain(stored := operator.type_of(operands[1]))
            if a:
                stand_ins[f"{a} × {stored}"] = plain or "fp32"
            return plain
        if "8" not in a or "8" not in b:
            nearest = "q8_0" if "8" in b else "mixed" if "16" in b else "q4_0"
            return stand_ins.setdefault(f"{b} weights", nearest)
        if (a, b) != ("int8", "int8"):
            stand_ins[f"{a} × {b}"] = "int8"
        return "int8"

    def _plain(self, stored: str) -> str | None:
        if stored not in (*_HALVES, "float", "undefined"):
            self._model.stand_ins[f"{stored} values"] = "fp32"
        return _HALVES.get(stored)
