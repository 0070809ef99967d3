"""Proving that a function treats each row of a batch alone, so that batches may be cut or joined.

It is an abstract interpretation. Each value is *shared* (the same for any batch), holds *rows*
along one axis, holds *sizes* that are multiples of the batch size, or is the *verdict* of a check
on all rows. An op with no rule here ends the proof, so the answer errs only towards "no".
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tfbridge.dialects import func, tf
from tfbridge.dialects.tf import calls, traits
from tfbridge.dialects.tf.evaluation import evaluate_with_numpy
from tfbridge.ir import Array, Block, Operation, Shape, Type, Value
from tfbridge.passes.shapes.propagation import Propagation

# Shapes are inferred for this many rows. No rule relies on the number, only on its not being 1.
_ROWS = 7
_MOST_SIZES = 64
_SWEEPS = 10


class RowProof(NamedTuple):
    """Whether each row of each result depends only on the same row of the inputs."""

    obstacle: str
    """Why that could not be proved; empty if it was."""
    row_bytes: int = 0
    """What one row takes in the largest tensor whose shape is known."""


def prove_rows_independent(module: Operation, shapes: Sequence[Shape]) -> RowProof:
    """It takes `module` over, whose calls are inlined.

    `shapes` are of the first arguments, and start with None for those that have rows.
    """
    main, proof = func.main_of(module), _Interpreter()
    types: dict[Value, Type] = {}
    for argument, shape in zip(main.body.arguments, shapes, strict=False):
        if shape and shape[0] is None:
            if (argument.type.shape or (None,))[0] is not None:
                return RowProof("its inputs have a fixed number of rows")
            shape, proof.roles[argument] = (_ROWS, *shape[1:]), _Rows(0)
        types[argument] = argument.type.with_shape(shape)
    propagation = Propagation(module, strict=True)
    if not propagation.run(types, _SWEEPS) or propagation.faults:
        return RowProof("its shapes do not fit every number of rows")
    try:
        proof.block(main.body)
    except _Unproved as stop:
        return RowProof(f"'{stop.op.name}' may make one row's answer depend on the others")
    for result in main.body.terminator.operands:
        if proof.roles.get(result) != _Rows(0) or (result.type.shape or (None,))[0] != _ROWS:
            return RowProof("an output does not have one row for each row of the inputs")
    rowed = (value.type for value, role in proof.roles.items() if isinstance(role, _Rows))
    sizes = (math.prod(n or 1 for n in t.shape or ()) * t.dtype.itemsize for t in rowed)
    return RowProof("", max(sizes, default=0) // _ROWS)


@dataclass(frozen=True)
class _Rows:
    """Each row owns an equal run of places along `axis`; for a list, along that of its items."""

    axis: int


@dataclass(frozen=True, eq=False)
class _Sizes:
    """Integers, each a constant times the batch size to the power in `degrees`."""

    degrees: Array


@dataclass(frozen=True)
class _Verdict:
    """True if every row passes a check."""


_Role = _Rows | _Sizes | _Verdict | None
"""None is for a shared value."""


class _Unproved(Exception):
    """`op` is the first that no rule covers."""

    def __init__(self, op: Operation) -> None:
        self.op = op


class _Interpreter:
    """Finds the role of each value, in program order."""

    def __init__(self) -> None:
        self.roles: dict[Value, _Role] = {}
        self.integers: dict[Value, Array] = {}
        """The small ones that are known, for a batch of `_ROWS`."""

    def block(self, block: Block) -> list[_Role]:
        for op in block.without_terminator:
            self.roles.update(zip(op.results, self._results(op), strict=True))
            self._evaluate(op)
        return [self.roles.get(each) for each in block.terminator.operands]

    def _results(self, op: Operation) -> Sequence[_Role]:
        site = _Site(op, self)
        if op.name == calls.WHILE_REGION:
            return self._loop(site)
        site.require(not op.regions)
        if op.name == "tf.Assert":
            site.require(site.roles[0] in (None, _Verdict()))
            return []
        site.require(op.spec.pure or op.name in traits.ONLY_READS or op.name in _RULES)
        if not any(site.roles):
            return [None] * len(op.results)
        if op.name in traits.IDENTITY:
            return site.roles
        if op.name in ("tf.Shape", "tf.ShapeN"):
            return [_shape(site, number) for number in range(len(op.operands))]
        if all(isinstance(each, _Sizes | None) for each in site.roles) and op.name not in _FILLS:
            return _arithmetic_on_sizes(site)
        site.require(op.name in _RULES)
        role = _RULES[op.name](site)
        return role if isinstance(role, list) else [role] * len(op.results)

    def _loop(self, site: "_Site") -> list[_Role]:
        """All rows take the same number of turns, and what is carried keeps its role."""
        condition, body = (region.blocks[0] for region in site.op.regions)
        carried = list(site.roles)
        site.require(all(isinstance(each, _Rows | None) for each in carried))
        while True:
            for block in (condition, body):
                self.roles.update(zip(block.arguments, carried, strict=True))
            yielded = self.block(body)
            if yielded == carried:
                verdict, *forwarded = self.block(condition)
                site.require(verdict is None and forwarded in ([], carried))
                return carried
            for before, after, value in zip(carried, yielded, site.op.operands, strict=True):
                is_new_list = value.op is not None and value.op.name == "tf.TensorListReserve"
                gains_rows = is_new_list and before is None and isinstance(after, _Rows)
                site.require(before == after or gains_rows)
            carried = yielded

    def _evaluate(self, op: Operation) -> None:
        if op.regions or not op.results or not all(map(_is_small_integer, op.results)):
            return
        values: Sequence[Array | None] = ()
        if op.spec.constant:
            values = [tf.constant_array(op.results[0])]
        elif op.name in ("tf.Shape", "tf.ShapeN"):
            values = [
                np.array(each.type.shape, result.type.dtype) if each.type.is_static else None
                for each, result in zip(op.operands, op.results, strict=True)
            ]
        elif op.spec.pure and all(each in self.integers for each in op.operands):
            values = evaluate_with_numpy(op, [self.integers[each] for each in op.operands]) or ()
        pairs = zip(op.results, values, strict=False)
        self.integers.update({result: value for result, value in pairs if value is not None})


def _is_small_integer(value: Value) -> bool:
    type = value.type
    is_small = type.is_static and math.prod(n or 0 for n in type.shape or ()) <= _MOST_SIZES
    return is_small and not tf.is_resource(type) and type.dtype.kind == "i"


class _Site:
    """One op as a rule sees it. Whatever a rule asks for and is not there ends the proof."""

    def __init__(self, op: Operation, interpreter: _Interpreter) -> None:
        self.op = op
        self.roles = [interpreter.roles.get(each) for each in op.operands]
        self._integers = interpreter.integers

    def require(self, holds: object) -> None:
        if not holds:
            raise _Unproved(self.op)

    def axis(self, number: int) -> int:
        if not isinstance(role := self.roles[number], _Rows):
            raise _Unproved(self.op)
        return role.axis

    def only(self, number: int, but: Sequence[int] = ()) -> int:
        """The axis of the rows in this operand, while the others are shared."""
        self.require(not any(r for n, r in enumerate(self.roles) if n != number and n not in but))
        return self.axis(number)

    def shape(self, number: int) -> tuple[int | None, ...]:
        if (shape := self.op.operands[number].type.shape) is None:
            raise _Unproved(self.op)
        return shape

    def rank(self, number: int) -> int:
        return len(self.shape(number))

    def array(self, number: int) -> Array:
        self.require(self.op.operands[number] in self._integers)
        return self._integers[self.op.operands[number]]

    def ints(self, number: int) -> list[int]:
        return list(map(int, self.array(number).flat))

    def axes(self, number: int, rank: int) -> list[int]:
        self.require(self.roles[number] is None and rank)
        return [each % rank for each in self.ints(number)]

    def degrees(self, number: int) -> Array:
        if isinstance(role := self.roles[number], _Sizes):
            return role.degrees
        self.require(role is None)
        return np.zeros_like(self.array(number))

    def batch_entry(self, number: int) -> int:
        """The place of the one entry in a shape that grows with the batch."""
        degrees = self.degrees(number)
        self.require(degrees.ndim == 1 and degrees.sum() == 1)
        return int(degrees.argmax())

    def aligned(self, numbers: Sequence[int]) -> _Rows:
        """Of operands that broadcast: rows meet their own, or one value that serves for all."""
        rowed = [number for number in numbers if self.roles[number]]
        places = {(n, self.axis(n) - self.rank(n)) for n in rowed}
        self.require(len({(axis, self.shape(n)[axis]) for n, axis in places}) == 1)
        number, axis = places.pop()
        self.require(self.shape(number)[axis])
        for shape in (self.shape(n) for n in numbers if n not in rowed):
            self.require(len(shape) < -axis or shape[axis] == 1)
        return _Rows(max(map(self.rank, numbers)) + axis)


# Sizes


def _sizes(degrees: Array) -> _Sizes | None:
    return _Sizes(degrees) if degrees.any() else None


def _shape(site: _Site, number: int) -> _Role:
    if not isinstance(role := site.roles[number], _Rows):
        return None
    degrees = np.arange(site.rank(number)) == role.axis
    return _Sizes(degrees.astype(site.op.results[number].type.dtype))


def _arithmetic_on_sizes(site: _Site) -> list[_Role]:
    op, numbers = site.op, range(len(site.roles))
    if op.name in traits.MOVES_ELEMENTS:
        moved = numbers[traits.MOVES_ELEMENTS[op.name]]
        site.require(not any(site.roles[n] for n in numbers if n not in moved))
        operands = [site.degrees(n) if n in moved else site.array(n) for n in numbers]
        site.require(results := evaluate_with_numpy(op, operands))
        return [_sizes(each) for each in results or ()]
    if op.name == "tf.Mul":
        return [_sizes(np.asarray(site.degrees(0) + site.degrees(1)))]
    if op.name == "tf.Prod":
        axes, keeps = tuple(site.axes(1, site.rank(0))), tf.attribute(op, "keep_dims")
        degrees = site.degrees(0)
        return [_sizes(np.asarray(degrees.sum(axes, degrees.dtype, keepdims=keeps)))]
    site.require(op.name == "tf.Cast" and op.results[0].type.dtype in (np.int32, np.int64))
    return [_Sizes(site.degrees(0).astype(op.results[0].type.dtype))]


# Rules

_Rule = Callable[[_Site], _Role | list[_Role]]
_RULES: dict[str, _Rule] = {}
_FILLS = traits.family("BroadcastTo Fill Tile TensorListReserve")
"""Those that can make rows out of sizes and shared values alone."""


def _rule(ops: str | frozenset[str]) -> Callable[[_Rule], _Rule]:
    def register(rule: _Rule) -> _Rule:
        _RULES.update(dict.fromkeys(traits.family(ops) if isinstance(ops, str) else ops, rule))
        return rule

    return register


def _without(site: _Site, axis: int, dropped: Sequence[int]) -> _Rows:
    site.require(axis not in dropped)
    return _Rows(axis - sum(each < axis for each in set(dropped)))


def _unless(site: _Site, axis: int, worked_on: Sequence[int]) -> _Rows:
    site.require(axis not in worked_on)
    return _Rows(axis)


@_rule(traits.ELEMENTWISE)
def _elementwise(site: _Site) -> _Role:
    return site.aligned(range(len(site.roles)))


@_rule(traits.MAPS_ELEMENTS)
def _mapped(site: _Site) -> _Role:
    axis = site.only(0)
    if site.op.name == "tf.EnsureShape" and (shape := tf.attribute(site.op, "shape").shape):
        site.require(shape[axis : axis + 1] == (None,))
    return _Rows(axis)


@_rule("LookupTableFindV2")
def _lookup(site: _Site) -> _Role:
    site.require(site.rank(2) == 0 and site.op.results[0].type.rank == site.rank(1))
    return _Rows(site.only(1))


@_rule("Select")
def _select(site: _Site) -> _Role:
    site.require(site.rank(0) in (0, site.rank(1)) or site.roles == [_Rows(0)] * 3)
    return site.aligned([0, 1, 2] if site.rank(0) in (0, site.rank(1)) else [1, 2])


@_rule(traits.PER_EXAMPLE)
def _per_example(site: _Site) -> _Role:
    attributes = site.op.attributes
    site.require(site.only(0) == 0 and site.rank(0) > 1)
    site.require(str(attributes.get("data_format", "N")).startswith("N"))
    site.require(all((attributes.get(key) or [1])[0] == 1 for key in ("ksize", "strides")))
    site.require(not any(attributes.get("explicit_paddings", ())[:2]))
    return _Rows(0)


@_rule("Conv2DBackpropInput Conv3DBackpropInputV2")
def _transposed_convolution(site: _Site) -> _Role:
    site.require(site.only(2, but=[0]) == 0 and site.batch_entry(0) == 0)
    return _Rows(0)


@_rule(traits.BATCH_NORM)
def _batch_norm(site: _Site) -> list[_Role]:
    statistics = site.op.results[1:]
    site.require(not tf.attribute(site.op, "is_training") and site.only(0) == 0)
    site.require(not any(each.uses for each in statistics))
    return [_Rows(0), *[None] * len(statistics)]


@_rule("BiasAdd")
def _bias_add(site: _Site) -> _Role:
    is_first = tf.attribute(site.op, "data_format") == "NCHW"
    return _unless(site, site.only(0), [1 if is_first else site.rank(0) - 1])


@_rule("LogSoftmax Softmax TopKV2")
def _along_last_axis(site: _Site) -> _Role:
    return _unless(site, site.only(0), [site.rank(0) - 1])


@_rule("Cumprod Cumsum CumulativeLogsumexp ReverseV2")
def _along_axes(site: _Site) -> _Role:
    return _unless(site, site.only(0), site.axes(1, site.rank(0)))


@_rule(traits.REDUCTION | traits.family("ArgMax ArgMin"))
def _reduction(site: _Site) -> _Role:
    axis, axes = site.only(0), site.axes(1, site.rank(0))
    if site.op.name == "tf.All" and axis in axes:
        return _Verdict()
    keeps = site.op.name in traits.REDUCTION and tf.attribute(site.op, "keep_dims")
    return (_unless if keeps else _without)(site, axis, axes)


@_rule("MatMul")
def _matrix_product(site: _Site) -> _Role:
    site.require(site.only(0) == int(tf.attribute(site.op, "transpose_a")))
    return _Rows(0)


@_rule("BatchMatMul BatchMatMulV2 BatchMatMulV3")
def _batched_product(site: _Site) -> _Role:
    rank = max(site.rank(0), site.rank(1))
    if not site.roles[1] and site.axis(0) == site.rank(0) - 2 + tf.attribute(site.op, "adj_x"):
        return _Rows(rank - 2)
    return _unless(site, site.aligned([0, 1]).axis, [rank - 2, rank - 1])


@_rule("Einsum")
def _einsum(site: _Site) -> _Role:
    given, _, result = str(tf.attribute(site.op, "equation")).replace(" ", "").partition("->")
    terms = given.split(",")
    spans = [site.rank(n) - len(t) + 3 if "..." in t else 0 for n, t in enumerate(terms)]
    digits = "0123456789"
    site.require(max(spans) <= len(digits))
    *terms, result = (
        term.replace("...", digits[len(digits) - span :])
        for term, span in zip([*terms, result], [*spans, max(spans)], strict=True)
    )
    first = next(n for n, role in enumerate(site.roles) if role)
    label, size = terms[first][site.axis(first)], site.shape(first)[site.axis(first)]
    for number, term in enumerate(terms):
        if label in term or site.roles[number]:
            axis = site.axis(number)
            site.require(term.count(label) == 1 and term[axis] == label)
            site.require(size and site.shape(number)[axis] == size)
    site.require(result.count(label) == 1)
    return _Rows(result.index(label))


@_rule("Reshape")
def _reshape(site: _Site) -> _Role:
    """The axes before the rows must hold as many elements as they did."""
    axis, sizes = site.only(0, but=[1]), site.ints(1)
    site.require(site.op.operands[0].type.is_static and (site.roles[1] or -1 in sizes))
    before = [size or 0 for size in site.shape(0)]
    new_axis = site.batch_entry(1) if site.roles[1] else sizes.index(-1)
    if site.roles[1]:
        sizes[new_axis] //= _ROWS
    row, stated = math.prod(before) // _ROWS, math.prod(size for size in sizes if size != -1)
    site.require(stated and (row % stated == 0 if -1 in sizes else row == stated))
    after = [row // stated if size == -1 else size for size in sizes]
    site.require(math.prod(after[:new_axis]) == math.prod(before[:axis]))
    return _Rows(new_axis)


@_rule("ExpandDims")
def _expand_dims(site: _Site) -> _Role:
    axis = site.only(0)
    return _Rows(axis + (site.axes(1, site.rank(0) + 1)[0] <= axis))


@_rule("Squeeze")
def _squeeze(site: _Site) -> _Role:
    site.require(axes := tf.attribute(site.op, "squeeze_dims"))  # Or a batch of 1 loses its axis.
    return _without(site, site.only(0), [each % site.rank(0) for each in axes])


@_rule("Transpose")
def _transpose(site: _Site) -> _Role:
    axis, order = site.only(0), site.axes(1, site.rank(0))
    site.require(axis in order)
    return _Rows(order.index(axis))


@_rule("ConcatV2")
def _concatenate(site: _Site) -> _Role:
    site.require(len(set(site.roles[:-1])) == 1)
    return _unless(site, site.axis(0), site.axes(-1, site.rank(0)))


@_rule("Pack")
def _pack(site: _Site) -> _Role:
    site.require(len(set(site.roles)) == 1)
    axis = site.axis(0)
    return _Rows(axis + (tf.attribute(site.op, "axis") % (site.rank(0) + 1) <= axis))


@_rule("Unpack")
def _unpack(site: _Site) -> _Role:
    return _without(site, site.only(0), [tf.attribute(site.op, "axis") % site.rank(0)])


@_rule("Split SplitV")
def _split(site: _Site) -> _Role:
    value, axis = (1, 0) if site.op.name == "tf.Split" else (0, 2)
    return _unless(site, site.only(value), site.axes(axis, site.rank(value)))


@_rule("MirrorPad Pad PadV2")
def _pad(site: _Site) -> _Role:
    axis = site.only(0)
    site.require(site.ints(1)[2 * axis : 2 * axis + 2] == [0, 0])
    return _Rows(axis)


@_rule("Slice")
def _slice(site: _Site) -> _Role:
    axis = site.only(0, but=[2])
    site.require(site.ints(1)[axis : axis + 1] == [0])
    if site.roles[2]:
        site.require(site.batch_entry(2) == axis and site.ints(2)[axis] == site.shape(0)[axis])
    else:
        site.require(site.ints(2)[axis : axis + 1] == [-1])
    return _Rows(axis)


@_rule("StridedSlice")
def _strided_slice(site: _Site) -> _Role:
    axis, strides = site.only(0), site.ints(3)

    def has(mask: str, entry: int) -> bool:
        return bool(tf.attribute(site.op, f"{mask}_mask") >> entry & 1)

    entries = range(len(strides))
    named = sum(not has("ellipsis", n) and not has("new_axis", n) for n in entries)
    source = result = 0
    for entry in entries:
        if has("ellipsis", entry):
            span = site.rank(0) - named
            if axis < source + span:
                break
            source, result = source + span, result + span
        elif has("new_axis", entry):
            result += 1
        elif source == axis:
            site.require(has("end", entry) and not has("shrink_axis", entry))
            site.require(strides[entry] == 1 and (has("begin", entry) or not site.ints(1)[entry]))
            break
        else:
            source, result = source + 1, result + (not has("shrink_axis", entry))
    return _Rows(result + axis - source)


@_rule("GatherV2")
def _gather(site: _Site) -> _Role:
    along, batch_dims = site.axes(2, site.rank(0))[0], tf.attribute(site.op, "batch_dims")
    if batch_dims:
        site.require(batch_dims > 0 and site.axis(0) == site.axis(1) < batch_dims)
        return site.roles[0]
    if site.roles[1]:
        return _Rows(along + site.only(1))
    axis = _unless(site, site.only(0), [along]).axis
    return _Rows(axis if axis < along else axis + site.rank(1) - 1)


@_rule("OneHot")
def _one_hot(site: _Site) -> _Role:
    axis = site.only(0)
    return _Rows(axis + (0 <= tf.attribute(site.op, "axis") <= axis))


@_rule("Fill")
def _fill(site: _Site) -> _Role:
    site.require(not site.roles[1])
    return _Rows(site.batch_entry(0))


@_rule("BroadcastTo")
def _broadcast(site: _Site) -> _Role:
    axis, sizes = site.batch_entry(1), site.ints(1)
    own = axis - len(sizes) + site.rank(0)
    if site.roles[0]:
        site.require(site.axis(0) == own and site.shape(0)[own] == sizes[axis])
    else:
        site.require(own < 0 or site.shape(0)[own] == 1)
    return _Rows(axis)


@_rule("Tile")
def _tile(site: _Site) -> _Role:
    if site.roles[0]:
        axis = site.only(0)
        site.require(site.ints(1)[axis : axis + 1] == [1])
    else:
        axis = site.batch_entry(1)
        site.require(site.shape(0)[axis : axis + 1] == (1,))
    return _Rows(axis)


@_rule("ParseExampleV2")
def _parse_examples(site: _Site) -> list[_Role]:
    """Sparse and ragged features, and those padded to the longest, span the batch."""
    op = site.op
    shapes = [each.shape for each in tf.attribute(op, "dense_shapes")]
    site.require(site.only(0) == 0 and len(shapes) == len(op.results))
    site.require(all(shape is not None and None not in shape for shape in shapes))
    return [_Rows(0)] * len(shapes)


@_rule("TensorListReserve")
def _new_list(site: _Site) -> _Role:
    site.require(not site.roles[1])
    return _Rows(site.batch_entry(0)) if site.roles[0] else None


@_rule("TensorListFromTensor")
def _list_from_tensor(site: _Site) -> _Role:
    return _without(site, site.only(0, but=[1]), [0])


@_rule("TensorListGetItem")
def _get_item(site: _Site) -> _Role:
    return _Rows(site.only(0, but=[2]))


@_rule("TensorListSetItem")
def _set_item(site: _Site) -> _Role:
    source = site.op.operands[0].op
    # The argument of a loop: `_loop` lets none but a new list gain rows.
    is_new = source is None or source.name == "tf.TensorListReserve"
    site.require(site.roles[0] == site.roles[2] or (site.roles[0] is None and is_new))
    return _Rows(site.only(2, but=[0]))


@_rule("TensorListStack")
def _stack_list(site: _Site) -> _Role:
    return _Rows(site.only(0, but=[1]) + 1)
