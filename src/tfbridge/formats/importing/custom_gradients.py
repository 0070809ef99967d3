"""Tying a node that has a custom gradient to the function that the file stores for it.

`tf.custom_gradient` leaves an IdentityN of its results and its inputs, which names a registered
gradient. That function takes a gradient for each of them and then the tensors that it captured,
and returns the gradients that are not None. Only the object graph says what it captured and which
it returns.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property

from tfbridge.dialects.tf.names import (
    GRADIENT_CAPTURES,
    GRADIENT_FUNCTION,
    GRADIENT_OVERRIDE,
    GRADIENT_TARGETS,
)
from tfbridge.formats import protos
from tfbridge.formats.importing.node_reading import TypedNode
from tfbridge.formats.importing.topology import Node, NodeTable, data_inputs, parse_edge
from tfbridge.formats.protos import Message
from tfbridge.ir import from_bytes

_DEEPEST_NESTING = 32
# They take their selector before the arguments of their functions.
_CONDITIONALS = ("If", "StatelessIf", "Case", "StatelessCase")


class CustomGradients:
    """The registered gradients of one library."""

    def __init__(
        self, library: Message, objects: Message, read: Callable[[Node], TypedNode | None]
    ) -> None:
        self._library, self._objects, self._read = library, objects, read
        self._table = cache(lambda name: NodeTable(self._functions[name].node_def))
        self._overrides = cache(lambda name: set(map(_override, self._functions[name].node_def)))

    @cached_property
    def _names(self) -> dict[str, str]:
        registered = self._library.registered_gradients
        return {each.registered_op_type: each.gradient_func for each in registered}

    @cached_property
    def _functions(self) -> dict[str, Message]:
        return {each.signature.name: each for each in self._library.function}

    def nodes_of(self, function: Message) -> Sequence[Message]:
        """Its nodes. One with a stored gradient names that, and takes its captures as inputs."""
        if not self._names:
            return list(function.node_def)
        return [self._tied(node, function) for node in function.node_def]

    def _tied(self, node: Message, function: Message) -> Message:
        name = self._names.get(_override(node), "")
        if name not in self._functions or name not in self._objects.concrete_functions:
            return node
        saved = self._objects.concrete_functions[name]
        captures = [self._tensor(n, function, _override(node)) for n in saved.bound_inputs]
        if None in captures or (captures and node.op != "IdentityN"):
            return node
        tied = protos.NodeDef()
        tied.CopyFrom(node)
        if captures:
            del tied.input[:]
            controls = [each for each in node.input if each.startswith("^")]
            tied.input.extend([*data_inputs(node), *captures, *controls])
            captured = self._functions[name].signature.input_arg[-len(captures) :]
            tied.attr["T"].list.type.extend(each.type for each in captured)
        is_given = _leaves(saved.output_signature)
        tied.attr[GRADIENT_FUNCTION].s = name.encode()
        tied.attr[GRADIENT_CAPTURES].i = len(captures)
        tied.attr[GRADIENT_TARGETS].list.i.extend(n for n, each in enumerate(is_given) if each)
        return tied

    def _tensor(
        self, number: int, function: Message, override: str, depth: int = _DEEPEST_NESTING
    ) -> str | None:
        """The name that the object of this number has in the function, if it has one there."""
        if not depth or not 0 <= number < len(self._objects.nodes):
            return None
        name, arguments = function.signature.name, function.signature.input_arg
        capture = self._objects.nodes[number].captured_tensor
        # Differentiating a function while it was traced leaves copies, with the same names.
        if (owner := capture.concrete_function) in self._functions and (
            owner == name or all(override in self._overrides(each) for each in (owner, name))
        ):
            return self._spelled(capture.name, function)
        if name in self._objects.concrete_functions:
            bound = self._objects.concrete_functions[name].bound_inputs
            for argument, each in zip(reversed(arguments), reversed(bound), strict=False):
                if each == number:
                    return str(argument.name)
        for caller, passed in self._calls.get(name, ()):
            if outer := self._tensor(number, caller, override, depth - 1):
                for argument, each in zip(arguments, passed, strict=False):
                    if parse_edge(each) == parse_edge(outer):
                        return str(argument.name)
        return None

    def _spelled(self, tensor: str, function: Message) -> str | None:
        """A function says `mul:z:0` for what a graph calls `mul:0`."""
        name, index = parse_edge(tensor)
        if any(each.name == name for each in function.signature.input_arg):
            return name
        table = self._table(function.signature.name)
        reading = self._read(table.node(name)) if name in table and index.isdecimal() else None
        for output, span in reading.spans.items() if reading else ():
            if int(index) in span:
                return f"{name}:{output}:{span.index(int(index))}"
        return None

    @cached_property
    def _calls(self) -> dict[str, list[tuple[Message, list[str]]]]:
        """For each function, those that call it and what they pass."""
        found: dict[str, list[tuple[Message, list[str]]]] = {}
        for caller in self._library.function:
            for node in caller.node_def:
                passed = data_inputs(node)[node.op in _CONDITIONALS :]
                named = (f for value in node.attr.values() for f in (value.func, *value.list.func))
                for callee in {node.op, *(each.name for each in named)} & self._functions.keys():
                    found.setdefault(callee, []).append((caller, passed))
        return found


def _override(node: Message) -> str:
    return from_bytes(node.attr[GRADIENT_OVERRIDE].s) if GRADIENT_OVERRIDE in node.attr else ""


def _leaves(structure: Message) -> Iterator[bool]:
    """For each gradient in a function's output, whether it is a tensor rather than None."""
    kind = structure.WhichOneof("kind")
    if kind in ("list_value", "tuple_value"):
        for each in getattr(structure, kind).values:
            yield from _leaves(each)
    else:
        yield kind != "none_value"
