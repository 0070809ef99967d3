"""Filling a function with the graph of a set of nodes."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tfbridge.dialects import func, tf_executor
from tfbridge.dialects.tf import Invalid, types
from tfbridge.dialects.tf.inference import infer_types
from tfbridge.errors import Error, plural
from tfbridge.formats.importing.node_reading import Attributes, TypedNode
from tfbridge.formats.importing.topology import BACK_EDGE_OPS, Edge, Node
from tfbridge.ir import Block, Builder, Location, Operation, Type, Value, error_at
from tfbridge.ir.registry import op_spec


@dataclass(slots=True)
class PlannedOp:
    """A node together with the op that is to stand for it."""

    node: Node
    reading: TypedNode
    name: str
    attributes: Attributes
    location: Location


class Body:
    """The executor graph of a function, while its nodes are being added."""

    def __init__(
        self, function: Operation, arguments: Mapping[Edge, Value], in_library: bool
    ) -> None:
        """`in_library` says that edges name an output, as `output:0`, and do not just count."""
        self._function = function
        self._arguments = arguments
        self._in_library = in_library
        self._block = Block()
        self._made: dict[str, tuple[TypedNode, Operation]] = {}

    def add(self, planned: Sequence[PlannedOp], infer_sources: bool) -> None:
        """Producers come before their users, but for back edges."""
        for each in planned:
            if each.node.op in BACK_EDGE_OPS:
                results = [*each.reading.result_types, tf_executor.token, tf_executor.control]
                source = self._at(each).create(tf_executor.SOURCE, (), results, each.attributes)
                self._made[each.node.name] = each.reading, source
        for each in planned:
            try:
                self._add(each, infer_sources)
            except Error as error:
                raise error_at(each.location, f"'{each.node.op}': {error}") from None

    def finish(self, fetches: Sequence[Edge], targets: Sequence[str]) -> None:
        fetched = [*map(self.value, fetches), *map(self._control, dict.fromkeys(targets))]
        b = Builder.at_end(self._function.body)
        b.create(func.RETURN, tf_executor.build_graph(b, self._block, fetched).results)
        func.refresh_type(self._function)

    def value(self, edge: Edge) -> Value:
        if edge in self._arguments:
            return self._arguments[edge]
        if edge[0] not in self._made:
            raise Error(f"there is no tensor '{':'.join(edge)}'; that input has no such output")
        reading, op = self._made[edge[0]]
        return op.results[output_number(edge, reading, self._in_library)]

    def _control(self, name: str) -> Value:
        return self._made[name][1].results[-1]

    def _at(self, planned: PlannedOp) -> Builder:
        return Builder(self._block, None, planned.location)

    def _add(self, planned: PlannedOp, infer_sources: bool) -> None:
        node, reading, b = planned.node, planned.reading, self._at(planned)
        operands = [self.value(edge) for edge in node.inputs]
        controls = [self._control(name) for name in node.controls]
        if reading.definition.in_registry:
            _check_operands(node, operands, [e for group in reading.inputs for e in group])
        results = reading.result_types
        if planned.name == tf_executor.SINK:
            token = self._made[node.name][1].results[1]
            b.create(planned.name, [token, *operands, *controls], (), planned.attributes)
            return
        if op_spec(planned.name).dialect == "tf_executor":
            if operands and not types.is_reference(operands[0].type):
                # Freezing or feeding leaves a RefSwitch with a plain input.
                results = list(map(types.without_ref, results))
            results = [*results, tf_executor.control]
            made = b.create(planned.name, operands + controls, results, planned.attributes)
        else:
            op = Operation(planned.name, operands, results, planned.attributes, location=b.location)
            if infer_sources and not operands:
                _infer_source(op)
            made = tf_executor.build_island(b, [op], op.results, controls)
        self._made[node.name] = reading, made


def output_number(edge: Edge, reading: TypedNode, in_library: bool = False) -> int:
    name, _, digits = edge[1].rpartition(":")
    span = range(len(reading.result_types) if in_library or not name else 0)
    if in_library and reading.definition.in_registry:
        span = reading.spans.get(name, range(0))
    if not (digits.isdecimal() and len(digits) < 10 and int(digits) < len(span)):
        total = plural(len(reading.result_types), "output")
        raise Error(f"there is no tensor '{':'.join(edge)}'; that node has {total}")
    return span[int(digits)]


def _check_operands(node: Node, operands: Sequence[Value], expected: Sequence[Type]) -> None:
    if len(operands) != len(expected):
        raise Error(f"it takes {plural(len(expected), 'input')}, but has {len(operands)}")
    for edge, operand, element in zip(node.inputs, operands, expected, strict=True):
        if (found := operand.type.element) is not element and not types.compatible(found, element):
            raise Error(f"its input '{':'.join(edge)}' holds {found}, where it takes {element}")


def _infer_source(op: Operation) -> None:
    """An op with no inputs has shapes that need no inference elsewhere."""
    if op.name not in ("tf.Placeholder", "tf.Variable", "tf.LegacyCall"):
        with contextlib.suppress(Invalid):
            for result, type in zip(op.results, infer_types(op) or (), strict=False):
                result.type = types.refine(result.type, type) or result.type
