"""The shapes of an ONNX graph's values, node by node.

Exporters compute shapes in the graph. onnx's inference follows only some of that, so each node
whose inputs are small constants is evaluated too.
"""

import contextlib
import math
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.external_data_helper import load_external_data_for_tensor, uses_external_data
from onnx.reference import ReferenceEvaluator

from gemmlab.workloads.onnx_operators import Operator, Sizes, read_operator, standard_nodes

#: Larger tensors are weights, whose values decide no shape.
_MOST_VALUES = 64
_RANDOM = ("Random", "Bernoulli", "Multinomial")


class Shapes:
    """`sizes` sets symbolic sizes by name, and any other as in "x[0]", by its value and axis."""

    def __init__(self, model: onnx.ModelProto, sizes: Mapping[str, int], folder: Path) -> None:
        self._model, self._sizes, self._folder = model, sizes, folder
        self._stated = {v.name: v.type for v in (*model.graph.value_info, *model.graph.output)}
        self.types: dict[str, onnx.TypeProto] = {}
        self.known: dict[str, Sizes] = {}
        self.constants: dict[str, Any] = {}
        #: For each value of unknown shape, the sizes that would have to be given.
        self.open_sizes: dict[str, list[str]] = {}
        #: The names in `sizes` that stand for something.
        self.used: set[str] = set()
        self._add_initializers(model.graph)
        for value in model.graph.input:
            if value.name not in self.types:
                for dim in value.type.tensor_type.shape.dim:
                    if dim.dim_value < 1 and not dim.dim_param:  # some exporters write 0 or -1
                        dim.Clear()
                self._add(value.name, value.type, by_symbol=True)

    def walk(self, nodes: Iterable[onnx.NodeProto]) -> Iterator[Operator]:
        """Each node once its outputs are inferred. An `If` that is settled is its one branch."""
        for node in nodes:
            if node.op_type == "If" and node.input[0] in self.constants:
                taken = "then_branch" if self.constants[node.input[0]].all() else "else_branch"
                branch = next(each.g for each in node.attribute if each.name == taken)
                self._add_initializers(branch)
                yield from self.walk(branch.node)
                for inner, outer in zip(branch.output, node.output, strict=True):
                    self._follow(helper.make_node("Identity", [inner.name], [outer]))
            else:
                yield self._follow(node)

    def _follow(self, node: onnx.NodeProto) -> Operator:
        operator = Operator(node, self.known, self.constants, self.types)
        inputs = list(_inputs(node))
        inferred = self._inferred(standard_nodes(operator), inputs) or self._of_foreign(operator)
        earlier = [size for name in inputs for size in self.open_sizes.get(name, ())]
        for name in filter(None, node.output):
            self._add(name, inferred.get(name, onnx.TypeProto()))
            # A small value may be a shape, and then passes on what its inputs lack.
            if earlier and (name not in self.known or self._is_small(name)):
                self.open_sizes[name] = list(dict.fromkeys(earlier))
        self._evaluate(node, inputs)
        return operator

    def _inferred(
        self, nodes: list[onnx.NodeProto], inputs: list[str]
    ) -> dict[str, onnx.TypeProto]:
        names = [name for name in dict.fromkeys(inputs) if name in self.types]
        constants = [
            numpy_helper.from_array(self.constants[n], n) for n in names if n in self.constants
        ]
        values = [helper.make_value_info(name, self.types[name]) for name in names]
        graph = helper.make_graph(nodes, "node", values, [], constants)
        model = helper.make_model(graph, opset_imports=self._model.opset_import)
        with contextlib.suppress(onnx.shape_inference.InferenceError):
            graph = onnx.shape_inference.infer_shapes(model).graph
        return {value.name: value.type for value in graph.value_info}

    def _of_foreign(self, operator: Operator) -> dict[str, onnx.TypeProto]:
        """For an operator that onnx does not know: our own rule, or else what the model states."""
        node, found = operator.node, {}
        for name in node.output:
            # Stated numbers go stale when a model's inputs are changed; names follow them.
            dims = self._stated[name].tensor_type.shape.dim if name in self._stated else ()
            if dims and (not self._sizes or any(dim.dim_param in self._sizes for dim in dims)):
                found[name] = self._with_symbols(self._stated[name])
        with contextlib.suppress(LookupError, ValueError, ArithmeticError):
            if (output := read_operator(operator).output) is not None:
                element = self.types[operator.typed_like].tensor_type.elem_type
                # The fourth output of a normalisation with a skip connection is the sum before it.
                names = node.output[::3] if "Skip" in node.op_type else node.output[:1]
                found |= {name: helper.make_tensor_type_proto(element, output) for name in names}
        return found

    def _evaluate(self, node: onnx.NodeProto, inputs: list[str]) -> None:
        outputs, values = list(filter(None, node.output)), self.constants
        if node.op_type in ("Shape", "Size") and inputs[0] in self.known:
            values = {inputs[0]: np.broadcast_to(False, self.known[inputs[0]])}
        is_small = all(map(self._is_small, outputs))
        if not is_small or node.op_type.startswith(_RANDOM) or any(n not in values for n in inputs):
            return
        opsets = {each.domain: each.version for each in self._model.opset_import}
        graph = helper.make_graph(
            [node], "node", [], [onnx.ValueInfoProto(name=n) for n in outputs]
        )
        # Each operator's implementation raises errors of its own.
        with contextlib.suppress(Exception), np.errstate(all="ignore"):
            given = {name: values[name] for name in inputs}
            results = ReferenceEvaluator(graph, opsets=opsets).run(None, given)
            self.constants |= dict(zip(outputs, map(np.asarray, results), strict=True))

    def _is_small(self, name: str) -> bool:
        return name in self.known and math.prod(self.known[name]) <= _MOST_VALUES

    def _add_initializers(self, graph: onnx.GraphProto) -> None:
        for tensor in graph.initializer:
            self._add(tensor.name, helper.make_tensor_type_proto(tensor.data_type, tensor.dims))
            if not self._is_small(tensor.name):
                continue
            with contextlib.suppress(OSError, onnx.checker.ValidationError):  # it may not be needed
                if uses_external_data(tensor):
                    load_external_data_for_tensor(tensor, str(self._folder))
                    tensor.data_location = onnx.TensorProto.DEFAULT
                self.constants[tensor.name] = numpy_helper.to_array(tensor)

    def _with_symbols(self, kind: onnx.TypeProto) -> onnx.TypeProto:
        for dim in kind.tensor_type.shape.dim:
            if dim.dim_param in self._sizes:
                self.used.add(dim.dim_param)
                dim.dim_value = self._sizes[dim.dim_param]
        return kind

    def _add(self, name: str, kind: onnx.TypeProto, *, by_symbol: bool = False) -> None:
        self.types[name] = self._with_symbols(kind) if by_symbol else kind
        dims, missing = kind.tensor_type.shape.dim, []
        for axis, dim in enumerate(dims):
            if dim.HasField("dim_value"):
                continue
            if (place := f"{name}[{axis}]") in self._sizes:
                self.used.add(place)
                dim.dim_value = self._sizes[place]
            else:
                missing.append(dim.dim_param if by_symbol and dim.dim_param else place)
                dim.Clear()  # inference names unknown sizes, and anew for each node
        if missing:
            self.open_sizes[name] = missing
        elif kind.tensor_type.HasField("shape"):
            self.known[name] = tuple(dim.dim_value for dim in dims)


def nested(node: onnx.NodeProto) -> Iterator[onnx.NodeProto]:
    """The nodes in its branches and loops."""
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield inner
            yield from nested(inner)


def _inputs(node: onnx.NodeProto) -> Iterator[str]:
    """With those that its branches and loops take from around them."""
    inner = list(nested(node))
    own = {name for each in inner for name in each.output}
    return (name for each in (node, *inner) for name in each.input if name and name not in own)
