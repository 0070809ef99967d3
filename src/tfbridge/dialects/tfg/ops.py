"""The dialect's ops, and how to read them.

A node takes its control inputs after its data, and its last result is its own control. Any name
is a node. Only the ops that give a graph its structure, and control flow, are declared.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from tfbridge.dialects.func.signatures import argument_attributes
from tfbridge.dialects.tf import op_def
from tfbridge.dialects.tf_type import control
from tfbridge.ir import (
    UNKNOWN,
    Attribute,
    Block,
    DenseArray,
    Dialect,
    Effect,
    Location,
    Operation,
    Region,
    Type,
    Value,
    effect_rule,
    i1,
    i32,
)
from tfbridge.ir.effects import effects_inside

GRAPH, FUNC, RETURN, GET_RESULT = "tfg.graph", "tfg.func", "tfg.return", "tfg.get_result"
YIELD, CONDITION = "tfg.yield", "tfg.condition"
NAME, DEVICE, ASSIGNED_DEVICE = "_mlir_name", "_mlir_device", "_mlir_assigned_device"
FULL_TYPE, OUTPUT_NAMES = "_mlir_fulltype", "_mlir_output_names"
"""A node in a function has the second if no table gives the names of its op's outputs."""
NODE_FIELDS = frozenset({NAME, DEVICE, FULL_TYPE, OUTPUT_NAMES})
"""The attributes that a NodeDef does not hold among its own."""
WHOLE_OUTPUT = "whole"
"""On `get_result`: all the values of that output, however many they turn out to be."""
LIFTED_VERSION, LIFTED_VALUE = "tfg.lifted_graph_version", "tfg.lifted_value_attr"
ARGUMENT_NAME, CONTROL_ATTRIBUTES, SEGMENTS = "tfg.name", "control_ret_attrs", "operandSegmentSizes"


@dataclass(frozen=True)
class Form:
    """A kind of control flow, which is spelled with functions or with regions."""

    kind: str
    leading: tuple[Type, ...]
    """The elements of the operands that steer it. Those that it hands on come after them."""
    functions: tuple[str, ...]
    call_attributes: tuple[str, ...]
    preserved: tuple[str, ...]
    """These three name an attribute for each region; for a Case, one that lists them all."""
    signature: tuple[str, ...]
    """The attributes of the functional op that repeat its types."""
    prefixes: tuple[str, ...] = ("", "Stateless", "Stateful")

    @property
    def is_loop(self) -> bool:
        return self.kind in ("While", "For")

    def names(self, suffix: str = "") -> list[str]:
        return [f"tfg.{prefix}{self.kind}{suffix}" for prefix in self.prefixes]

    def gather(self, op: Operation, keys: Sequence[str]) -> list[Attribute]:
        """One attribute for each region or function; None where it is left out."""
        if self is CASE:
            return list(op.attributes.get(keys[0], [None] * len(op.regions)))
        return [op.attributes.get(key) for key in keys]

    def scatter(self, keys: Sequence[str], values: Iterable[Attribute]) -> dict[str, Attribute]:
        """The reverse of `gather`."""
        return {keys[0]: tuple(values)} if self is CASE else dict(zip(keys, values, strict=True))


IF = Form(
    "If",
    (i1,),
    ("then_branch", "else_branch"),
    ("then_attrs", "else_attrs"),
    ("then_region_attrs", "else_region_attrs"),
    ("Tcond", "Tin", "Tout", "output_shapes"),
)
CASE = Form(
    "Case",
    (i32,),
    ("branches",),
    ("branch_attrs",),
    ("region_attrs",),
    ("Tin", "Tout", "output_shapes"),
)
WHILE = Form(
    "While",
    (),
    ("cond", "body"),
    ("cond_attrs", "body_attrs"),
    ("cond_region_attrs", "body_region_attrs"),
    ("T", "output_shapes"),
)
FOR = Form("For", (i32, i32, i32), ("body",), ("body_attrs",), ("region_attrs",), ("T",), ("",))

FUNCTIONAL_OPS = {name: form for form in (IF, CASE, WHILE, FOR) for name in form.names()}
_STATEFUL = [f"tfg.Stateful{form.kind}Region" for form in (IF, CASE, WHILE)]
REGION_OPS = {f"{name}Region": form for name, form in FUNCTIONAL_OPS.items()}

dialect = Dialect("tfg", allows_unknown_ops=True)
_HOLDS_NODES = {"graph_regions": True, "default_dialect": "tfg"}
_TOP_LEVEL = {"operands": 0, "results": 0, "regions": 1, "isolated": True, **_HOLDS_NODES}
dialect.declare("graph", properties="version", no_terminator=True, **_TOP_LEVEL)
dialect.declare(
    "func",
    properties="sym_name sym_visibility function_type arg_attrs res_attrs generic description "
    "is_stateful gradient resource_arg_unique_ids_keys resource_arg_unique_ids_values",
    **_TOP_LEVEL,
)
dialect.declare(
    "return", results=0, properties=CONTROL_ATTRIBUTES, terminator=True, pure=True, parents=(FUNC,)
)
dialect.declare("yield", "condition", results=0, properties=SEGMENTS, terminator=True, pure=True)
dialect.declare("get_result", operands=1, results=1, properties="name number", pure=True)

for _name, _form in FUNCTIONAL_OPS.items():
    _mnemonic = _name.removeprefix("tfg.")
    _shared = ["parallel_iterations"] if _form is WHILE else []
    dialect.declare(_mnemonic, properties=" ".join([*_form.functions, *_form.signature, *_shared]))
    dialect.declare(
        f"{_mnemonic}Region",
        regions=None if _form is CASE else len(_form.functions),
        properties=" ".join([*_form.call_attributes, *_form.preserved, SEGMENTS, *_shared]),
        **_HOLDS_NODES,
    )


@effect_rule("tfg.*")
def _effects(op: Operation) -> Sequence[Effect] | None:
    """Any node of a graph may be asked for by name, so only those of functions can be idle."""
    if op.enclosing(GRAPH) or op.name in _STATEFUL or _is_fed(op):
        return None
    if op.name in REGION_OPS:
        return effects_inside(op)
    definition = op_def(op.spec.mnemonic)
    if definition is None or definition.stateful or op.name in FOR.names():
        return None
    writes = any(each.is_ref for each in definition.inputs)
    return None if writes or (definition.takes_functions and op.name not in FUNCTIONAL_OPS) else ()


def _is_fed(node: Operation) -> bool:
    """In a lifted graph it has no uses, but gets them back when the graph is lowered."""
    holder = node.parent_op
    if holder is None or LIFTED_VERSION not in holder.attributes:
        return False
    sources = (each.get(LIFTED_VALUE) for each in argument_attributes(holder))
    return any(
        isinstance(each, tuple) and node.attributes.get(NAME) in each[:1] for each in sources
    )


def data(values: Iterable[Value]) -> list[Value]:
    return [value for value in values if value.type is not control]


def data_types(values: Iterable[Value]) -> list[Type]:
    return [value.type for value in data(values)]


def controls(values: Iterable[Value]) -> list[Value]:
    return [value for value in values if value.type is control]


def _is_function_argument(value: Value) -> bool:
    """A function's arguments alternate with their controls; a loop's all come before theirs."""
    holder = value.block.parent_op
    return holder is not None and holder.name == FUNC


def control_of(value: Value) -> Value | None:
    """The control that is ready when `value` is."""
    if value.op is not None:
        return last if (last := value.op.results[-1]).type is control else None
    arguments = value.block.arguments
    return arguments[value.index + (1 if _is_function_argument(value) else len(arguments) // 2)]


def data_of(token: Value) -> Value | None:
    """A value that is ready when the control `token` is."""
    if token.op is not None:
        return first if (first := token.op.results[0]).type is not control else None
    arguments = token.block.arguments
    return arguments[token.index - (1 if _is_function_argument(token) else len(arguments) // 2)]


def loop_block(types: Sequence[Type], location: Location) -> Block:
    block = Block()
    for type in (*types, *[control] * len(types)):
        block.add_argument(type, location)
    return block


def new_op(
    name: str,
    operands: Sequence[Value],
    types: Iterable[Type] = (),
    attributes: Mapping[str, Attribute] | None = None,
    regions: Iterable[Region] = (),
    location: Location = UNKNOWN,
) -> Operation:
    """Adds what the op's kind implies: a node's control result, and the sizes of operand groups."""
    form, is_terminator = REGION_OPS.get(name), name in (RETURN, YIELD, CONDITION)
    all_types = () if is_terminator else (*types, control)
    op = Operation(name, operands, all_types, attributes, regions, location=location)
    if name in (YIELD, CONDITION) or (form and form.is_loop):
        single = len(form.leading) if form else int(name == CONDITION)
        rest = operands[single:]
        op.attributes[SEGMENTS] = DenseArray(
            [*[1] * single, len(data(rest)), len(controls(rest))], i32
        )
    return op


def nodes_by_name(block: Block) -> dict[str, Operation]:
    return {name: op for op in block if isinstance(name := op.attributes.get(NAME), str)}
