"""Outlining of `tfg` control flow, since a GraphDef has functions but no regions."""

from collections.abc import Sequence

from tfbridge.dialects import tf, tfg
from tfbridge.dialects.tfg.ops import SEGMENTS
from tfbridge.ir import (
    Block,
    DenseElements,
    Operation,
    SymbolRef,
    TensorType,
    Value,
    i32,
    module_pass,
)
from tfbridge.passes.tfg.outlining import Outliner, computes_the_same

_PLACEMENT = (tfg.DEVICE, tfg.ASSIGNED_DEVICE, "_tpu_replicate")


@module_pass("tfg-region-to-functional")
def region_to_functional(module: Operation, *, force_control_capture: bool = False) -> None:
    """Outlines the regions of If, Case, While and For, reusing the functions that still fit.

    Outer values become arguments. An op that waits for an outer node with no value stays as it
    is, unless force-control-capture lets a new constant carry that control in.
    """
    outliner = Outliner()
    pending, patient = list(module.walk(*tfg.REGION_OPS, post_order=True)), True
    while pending:
        for op in pending:
            # The original function can only be recognised once its own regions are gone.
            waits = patient and any(f and _holds_region_ops(f) for f in _originals(op))
            if not waits and _is_convertible(op, force_control_capture):
                _convert(op, outliner)
        left = [op for op in pending if op.parent is not None]
        if len(left) == len(pending) and not patient:
            return
        pending, patient = left, len(left) < len(pending)


def _holds_region_ops(op: Operation) -> bool:
    return any(node.regions for region in op.regions for node in region.entry)


def _preserved(op: Operation) -> list[tfg.RegionAttr]:
    form = tfg.REGION_OPS[op.name]
    return [each or tfg.RegionAttr() for each in form.gather(op, form.preserved)]


def _originals(op: Operation) -> list[Operation | None]:
    return [tfg.find_function(op, each.function_name) for each in _preserved(op)]


def _captured(op: Operation) -> list[Value]:
    return list(dict.fromkeys(value for each in op.regions for value in each.captured_values()))


def _is_convertible(op: Operation, force_control_capture: bool) -> bool:
    if _holds_region_ops(op):
        return False
    if tfg.REGION_OPS[op.name] is tfg.WHILE:
        # The body of a functional loop gets what its condition got.
        forwarded = tfg.data(op.body.terminator.operands[1:])
        if forwarded != tfg.data(op.body.arguments):
            return False
    return force_control_capture or all(map(tfg.data_of, tfg.controls(_captured(op))))


def _convert(op: Operation, outliner: Outliner) -> None:
    form, inputs = tfg.REGION_OPS[op.name], tfg.data(op.operands)
    captures = _capture_explicitly(op)
    carried = [*inputs[len(form.leading) :], *captures]
    passed = [inputs[0], *carried] if form is tfg.FOR else carried
    preserved = _preserved(op)
    names = [
        kept.function_name if function and computes_the_same(region, function) else None
        for region, kept, function in zip(op.regions, preserved, _originals(op), strict=True)
    ]
    if not all(names):
        names = [outliner.outline(op, n, kept, passed) for n, kept in enumerate(preserved)]
    callees = [
        tf.FuncAttr(SymbolRef(name or ""), given or {})
        for name, given in zip(names, form.gather(op, form.call_attributes), strict=True)
    ]
    spent = {*form.call_attributes, *form.preserved, SEGMENTS}
    attributes = {key: value for key, value in op.attributes.items() if key not in spent}
    results = tfg.data(op.results)
    new = tfg.new_op(
        op.name.removesuffix("Region"),
        [*inputs, *captures, *tfg.controls(op.operands)],
        [value.type for value in (*results, *(captures if form.is_loop else ()))],
        attributes | form.scatter(form.functions, callees),
        location=op.location,
    )
    op.block.insert(new, op)
    op.replace([*new.results[: len(results)], new.results[-1]])


def _capture_explicitly(op: Operation) -> list[Value]:
    """Gives all regions an argument for each outer value that one uses, and returns the values."""
    captured = _captured(op)
    carriers = {v: tfg.data_of(v) if v.type is tfg.control else v for v in captured}
    values = dict.fromkeys(filter(None, carriers.values()))
    for number, token in enumerate([v for v, carrier in carriers.items() if carrier is None]):
        carriers[token] = carrier = _constant_after(token, op, number)
        values[carrier] = None
    for region in op.regions:
        block = region.entry
        pairs = dict(zip(values, _add_arguments(block, list(values)), strict=True))
        inner = {v: pairs[c][v.type is tfg.control] for v, c in carriers.items() if c}
        for node in block:
            node.remap_operands(inner)
        if tfg.REGION_OPS[op.name].is_loop and (end := block.terminator).name == tfg.YIELD:
            unchanged = [argument for argument, _ in pairs.values()]
            end.set_operands([*tfg.data(end.operands), *unchanged, *tfg.controls(end.operands)])
    return list(values)


def _add_arguments(block: Block, like: Sequence[Value]) -> list[tuple[Value, Value]]:
    pairs: list[tuple[Value, Value]] = [
        (block.add_argument(v.type, v.location), block.add_argument(tfg.control, v.location))
        for v in like
    ]
    block.set_arguments(sorted(block.arguments, key=lambda each: each.type is tfg.control))
    return pairs


def _constant_after(token: Value, op: Operation, number: int) -> Value:
    type = TensorType((), i32)
    attributes = {key: op.attributes[key] for key in _PLACEMENT if key in op.attributes}
    attributes |= {"value": DenseElements(0, type), "dtype": i32}
    if name := op.attributes.get(tfg.NAME):
        attributes[tfg.NAME] = f"{name}_mlir_const_capture_{number}"
    constant = tfg.new_op("tfg.Const", [token], [type], attributes, location=token.location)
    return op.block.insert(constant, op).results[0]
