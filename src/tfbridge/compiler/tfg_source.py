"""A model that is text in the `tfg` dialect: once its regions are functions, it is a GraphDef.

Its tensors have the names of its nodes. A lifted graph is also the signature `serving_default`.
In a module with no graph, each public function is a signature.
"""

from pathlib import Path
from typing import Any

from tfbridge.compiler.running import run_passes
from tfbridge.dialects import func, tf, tfg
from tfbridge.dialects.tf import types
from tfbridge.formats.graph_files import GRAPH_DEF
from tfbridge.formats.names import UniqueNames
from tfbridge.formats.protos import Message
from tfbridge.formats.snapshot import Snapshot
from tfbridge.formats.sources import DEFAULT_SIGNATURE
from tfbridge.formats.stored_model import StoredModel, StoredSignature, TensorInfo
from tfbridge.formats.tfg import export_tfg
from tfbridge.ir import Operation, TensorType, Type, Value, is_public, symbol_name


class TfgModel(StoredModel):
    """The GraphDef that a `tfg` module stands for."""

    def __init__(self, path: Path, confinement: Snapshot, data: bytes, module: Operation) -> None:
        """It takes `module` over, which is parsed from `data`."""
        super().__init__(path, None, confinement, data)
        run_passes(
            module, "tfbridge-rotate-tfg-loops, tfg-region-to-functional{force-control-capture}"
        )
        self.signatures = {}
        if lifted := tfg.find_function(module, tfg.LIFTED_GRAPH):
            signature = _lifted_signature(lifted)
            self.signatures = dict.fromkeys((DEFAULT_SIGNATURE, tfg.LIFTED_GRAPH), signature)
            run_passes(module, "tfg-lower-func-to-graph")
        has_graph = any(module.walk(tfg.GRAPH))
        for node in module.walk():
            _state_types(node)
        graph = export_tfg(module)
        for function in () if has_graph else filter(_is_callable, module.body):
            self.signatures[symbol_name(function)] = _call_from(graph, function)
        if "main" in self.signatures:
            self.signatures[DEFAULT_SIGNATURE] = self.signatures["main"]
        self._parsed = GRAPH_DEF, graph

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"signatures": self.signatures}


def _state_types(node: Operation) -> None:
    """A NodeDef needs the attributes, such as `T`, that text may leave to its types."""
    definition = tf.op_def(node.spec.mnemonic) if node.name not in tfg.FUNCTIONAL_OPS else None
    if definition is None or definition.structural_attrs <= node.attributes.keys():
        return
    inputs, results = [Value(v.type) for v in tfg.data(node.operands)], node.result_types[:-1]
    if all(isinstance(each, TensorType) for each in (*(v.type for v in inputs), *results)):
        twin = Operation(
            f"tf.{definition.name}", inputs, results, node.attributes, location=node.location
        )
        for name in definition.structural_attrs - node.attributes.keys():
            node.attributes[name] = tf.attribute(twin, name)


def _info(tensor: str, type: Type, user: Operation) -> TensorInfo:
    if not isinstance(type, TensorType):
        raise user.error(f"takes or gives {type}, which is not a tensor")
    return TensorInfo(tensor, type.with_element(types.without_ref(type.element)))


def _lifted_signature(function: Operation) -> StoredSignature:
    end, nodes = function.body.terminator, tfg.nodes_by_name(function.body)
    names = UniqueNames(nodes)
    feeds: dict[Value, str] = {}
    for argument in function.body.arguments[::2]:
        match func.argument_attributes(function)[argument.index].get(tfg.LIFTED_VALUE):
            case (node, number):
                feeds[argument] = f"{node}:{int(number)}"

    def name(node: Operation) -> str:
        if not node.attributes.get(tfg.NAME):
            node.attributes[tfg.NAME] = names.take(node.spec.mnemonic, "_")
        return str(node.attributes[tfg.NAME])

    fetches = {
        each: f"{name(each.op)}:{each.index}" if each.op else feeds.get(each, "")
        for each in tfg.data(end.operands)
    }
    for value, tensor in feeds.items():
        source = nodes.get(tensor.rpartition(":")[0])
        if source is not None and source.name == "tfg.Placeholder" and value.type.shape is None:
            declared = getattr(source.attributes.get("shape"), "shape", None)
            value.type = value.type.with_shape(declared)
    inputs, outputs = (
        {tensor: _info(tensor, value.type, function) for value, tensor in side.items()}
        for side in (feeds, fetches)
    )
    return StoredSignature(
        inputs, outputs, [name(c.op) for c in tfg.controls(end.operands) if c.op]
    )


def _is_callable(function: Operation) -> bool:
    signature = func.function_type(function)
    is_typed = all(isinstance(t, TensorType) for t in (*signature.inputs[::2], *signature.results))
    return is_public(function) and is_typed and "generic" not in function.attributes


def _call_from(graph: Message, function: Operation) -> StoredSignature:
    """Adds a node that calls it on placeholders."""
    name, signature = symbol_name(function), func.function_type(function)
    inputs, outputs = {}, {}
    for number, (type, marks) in enumerate(
        zip(signature.inputs[::2], func.argument_attributes(function)[::2], strict=True)
    ):
        node = graph.node.add(name=f"{name}/input{number}", op="Placeholder")
        node.attr["dtype"].type = types.enum_from_type(type.element)
        key = marks.get(tfg.ARGUMENT_NAME, f"input{number}")
        inputs[key] = _info(f"{node.name}:0", type, function)
    graph.node.add(name=name, op=name, input=[each.tensor for each in inputs.values()])
    for number, (type, marks) in enumerate(
        zip(signature.results, func.result_attributes(function), strict=True)
    ):
        key = marks.get(tfg.ARGUMENT_NAME, f"output{number}")
        outputs[key] = _info(f"{name}:{number}", type, function)
    return StoredSignature(inputs, outputs, [name])
