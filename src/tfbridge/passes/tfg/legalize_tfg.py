"""The conversion between the two dialects that represent a GraphDef."""

from collections.abc import Container, Sequence

from tfbridge.analysis.producers import sort_by_uses
from tfbridge.dialects import func, tf, tf_executor, tfg
from tfbridge.dialects.func.signatures import Attributes
from tfbridge.dialects.tf.graph_attributes import versions_attribute
from tfbridge.dialects.tf.names import MAIN, VERSIONS
from tfbridge.errors import Error
from tfbridge.formats.importing.node_ops import EXECUTOR_OPS, full_device_name
from tfbridge.ir import (
    Attribute,
    Block,
    Builder,
    Operation,
    SymbolRef,
    Value,
    module_pass,
    symbol_name,
    unique_symbol_name,
)


@module_pass("tfe-legalize-tfg")
def legalize_tfg(module: Operation) -> None:
    """Converts tfg graphs and functions to functions that hold a tf_executor graph.

    A graph becomes @main. Run tfg-region-to-functional first if there are region ops.
    """
    holders = [op for op in module.body if op.name in (tfg.GRAPH, tfg.FUNC)]
    library = {symbol_name(op) for op in holders if op.name == tfg.FUNC}
    for holder in holders:
        _check_supported(holder)
    for holder in holders:
        if holder.name == tfg.GRAPH:
            module.attributes[VERSIONS] = versions_attribute(holder.attributes["version"])
            name = unique_symbol_name(module, MAIN)
            function = func.new_function(name, (), location=holder.location)
        else:
            function = _function_like(holder)
        _fill(function, holder, library)
        following = holder.next
        holder.erase()
        module.body.insert(function, following)


def _check_supported(holder: Operation) -> None:
    if "generic" in holder.attributes:
        raise holder.error("is generic, and tf_executor needs its types", "instantiate it first")
    for node in holder.body:
        if node.regions:
            raise node.error("has regions, which a node cannot", "run tfg-region-to-functional")
        is_node = node.spec.dialect == "tfg" and len(tfg.controls(node.results)) == 1
        if not is_node and node.name != tfg.RETURN:
            raise node.error("is not a tfg node with one control as its last result")


def _function_like(holder: Operation) -> Operation:
    def portable(dictionaries: Sequence[Attributes]) -> list[Attributes]:
        return [{k: v for k, v in d.items() if not k.startswith("tfg.")} for d in dictionaries]

    inputs = func.function_type(holder).inputs[::2]
    function = func.new_function(symbol_name(holder), inputs, location=holder.location)
    function.attributes = holder.attributes | function.attributes
    func.set_argument_attributes(function, portable(func.argument_attributes(holder)[::2]))
    func.set_result_attributes(function, portable(func.result_attributes(holder)))
    for argument, original in zip(function.body.arguments, holder.body.arguments[::2], strict=True):
        argument.location = original.location
    return function


def _fill(function: Operation, holder: Operation, library: Container[str]) -> None:
    """New nodes are made on the old values first, since a use may come before its definition."""
    for argument, original in zip(function.body.arguments, holder.body.arguments[::2], strict=True):
        original.replace_uses(argument)
    nodes, fetches = Block(), list[Value]()
    replacements: dict[Value, Value] = {}
    for node in holder.body:
        # Arguments are ready from the start, so there is no need to wait for them.
        tokens = [token for token in tfg.controls(node.operands) if token.op is not None]
        if node.name == tfg.RETURN:
            fetches = [*tfg.data(node.operands), *tokens]
        else:
            results = _convert(Builder(nodes, None, node.location), node, tokens, library)
            replacements.update(zip(node.results, results, strict=True))
    for old, new in replacements.items():
        old.replace_uses(new)
    if stuck := sort_by_uses(nodes.ops, None):
        raise stuck[0].error("waits for a cycle of nodes that no NextIteration breaks")
    b = Builder.at_end(function.body, holder.location)
    graph = tf_executor.build_graph(b, nodes, [replacements.get(v, v) for v in fetches])
    b.create(func.RETURN, graph.results)
    func.refresh_type(function)


def _convert(
    b: Builder, node: Operation, tokens: list[Value], library: Container[str]
) -> Sequence[Value]:
    kind, inputs = node.name.removeprefix("tfg."), tfg.data(node.operands)
    types, attributes = node.result_types[:-1], _attributes(node)
    name = EXECUTOR_OPS.get(kind)
    if name == tf_executor.SINK:
        if len(inputs) != 1 or len(types) != 1:
            raise node.error("needs one input and one output")
        source_types = [inputs[0].type, tf_executor.token, tf_executor.control]
        output, token, control = b.create(tf_executor.SOURCE, (), source_types).results
        b.create(name, [token, *inputs, *tokens])
        return output, control
    if name:
        return b.create(name, [*inputs, *tokens], [*types, tf_executor.control], attributes).results
    if kind in library:
        flag = "_disable_call_shape_inference"
        kind, attributes = "LegacyCall", {"f": SymbolRef(kind), flag: attributes.get(flag, False)}
    op = Operation(f"tf.{kind}", inputs, types, attributes, location=node.location)
    for key in op.spec.properties & op.attributes.keys():
        op.attributes[key] = _as_symbols(op.attributes[key])
    if "is_stateless" in op.spec.properties:
        op.attributes.setdefault("is_stateless", False)
    return tf_executor.build_island(b, [op], op.results, tokens).results


def _as_symbols(value: Attribute) -> Attribute:
    """The ops that the tf dialect declares refer to functions by plain symbols."""
    if isinstance(value, tuple) and any(isinstance(each, tf.FuncAttr) for each in value):
        return tuple(map(_as_symbols, value))
    return value.symbol if isinstance(value, tf.FuncAttr) and not value.attributes else value


def _attributes(node: Operation) -> dict[str, Attribute]:
    attributes = dict(node.attributes)
    if device := attributes.pop(tfg.DEVICE, None):
        try:
            attributes["device"] = full_device_name(str(device))
        except Error as error:
            raise node.error(f"cannot be placed: {error}") from None
    return attributes
