"""Decomposition of Einsum, so that later passes need only know matrix products."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from tfbridge.dialects import arith, tf
from tfbridge.dialects.tf.devices import device_of
from tfbridge.dialects.tf.dimensions import broadcast, product
from tfbridge.dialects.tf.einsum import Label, axis_labels
from tfbridge.dialects.tf.replacing import derive
from tfbridge.ir import (
    Attribute,
    Dim,
    Operation,
    Rewrite,
    Rewriter,
    TensorType,
    Type,
    Value,
    apply_patterns,
    function_pass,
    i32,
    i64,
    pattern_set,
)

Labels = list[Label]


_patterns = pattern_set()


@function_pass("tf-einsum")
def einsum(function: Operation) -> None:
    """Writes Einsum as Sum or BatchMatMulV2, between transposes and reshapes.

    It leaves diagonals, unknown ranks, and products that sum an axis of one operand alone.
    """
    apply_patterns(function, _patterns, top_down=False)


@_patterns("tf.Einsum")
def _expand(op: Operation, b: Rewriter) -> Rewrite:
    if (terms := _read_equation(op)) is None:
        return b.decline("its equation repeats a label, or does not fit the ranks")
    *inputs, output = terms
    expansion = _Expansion(op, b, terms)
    operands = [_Labelled(*pair) for pair in zip(op.operands, inputs, strict=True)]
    if len(operands) == 1:
        y = expansion.sum(operands[0], output)
    elif set(inputs[0]) ^ set(inputs[1]) <= set(output):
        y = expansion.multiply(operands[0], operands[1], output)
    else:
        return b.decline("it sums an axis of one operand alone")
    result = expansion.transpose(y, output).value
    if result.type is op.result.type:
        return result
    if result in op.operands:
        return derive(b, op, "tf.Identity", [result]).results
    result.type = op.result.type
    return result


def _read_equation(op: Operation) -> list[Labels] | None:
    """The labels of each operand's axes, and then those of the result's."""
    try:
        terms = axis_labels(tf.attribute(op, "equation"), [t.shape for t in op.operand_types])
    except tf.Invalid:
        return None
    are_distinct = all(len(set(term)) == len(term) for term in terms)
    return terms if are_distinct and len(terms[-1]) == op.result.type.rank else None


@dataclass(frozen=True)
class _Labelled:
    """A value with an Einsum label for each of its axes."""

    value: Value
    labels: Labels

    def sizes(self, labels: Iterable[Label]) -> list[Dim]:
        shape = self.value.type.shape or ()
        return [shape[self.labels.index(label)] for label in labels]


def _singly(labels: Labels) -> list[Labels]:
    return [[label] for label in labels]


def _is_spellable(shape: Sequence[Dim]) -> bool:
    """Whether a constant can give it to Reshape, which works out one -1 from a nonzero rest."""
    return None not in shape or (shape.count(None) == 1 and 0 not in shape)


class _Expansion:
    """Builds the ops that stand for one Einsum."""

    def __init__(self, op: Operation, b: Rewriter, terms: Sequence[Labels]) -> None:
        self._op, self._b = op, b
        self._result = _Labelled(op.result, terms[-1])
        pairs = zip(terms[-1], self._result.sizes(terms[-1]), strict=True)
        self._units = {label for label, size in pairs if size == 1}

    def sum(self, x: _Labelled, output: Labels) -> _Labelled:
        axes = [axis for axis, label in enumerate(x.labels) if label not in output]
        if not axes:
            return x
        kept = [label for label in x.labels if label in output]
        total = self._make("tf.Sum", [x.value, self._ints(axes)], x.sizes(kept), keep_dims=False)
        return _Labelled(total, kept)

    def multiply(self, x: _Labelled, y: _Labelled, output: Labels) -> _Labelled:
        batch = [label for label in x.labels if label in y.labels and label in output]
        inner = [label for label in x.labels if label not in output]
        rows = [label for label in x.labels if label not in y.labels]
        columns = [label for label in y.labels if label not in x.labels]
        # With no batch to line up, the product broadcasts over any number of row axes.
        row_groups = _singly(rows) if rows and not batch else [rows]
        left = self.transpose(x, batch + rows + inner)
        right = self.transpose(y, batch + inner + columns)
        operands = [
            self._merge(left, [*_singly(batch), *row_groups, inner]),
            self._merge(right, [*_singly(batch), inner, columns]),
        ]
        shape = [
            *(broadcast(tuple(x.sizes(batch)), tuple(y.sizes(batch))) or ()),
            *(product(x.sizes(group)) for group in row_groups),
            product(y.sizes(columns)),
        ]
        merged = self._make("tf.BatchMatMulV2", operands, shape, adj_x=False, adj_y=False)
        labels = batch + rows + columns
        if self._are_alike(labels, [*_singly(batch), *row_groups, columns]):
            return _Labelled(merged, labels)
        return self._unmerge(merged, x, y, batch, rows, columns)

    def _unmerge(
        self,
        merged: Value,
        x: _Labelled,
        y: _Labelled,
        batch: Labels,
        rows: Labels,
        columns: Labels,
    ) -> _Labelled:
        """Reshapes the product of `x` and `y` to one axis for each label."""
        labels = batch + rows + columns
        wanted = self._result.sizes(labels)
        if _is_spellable(wanted):
            sizes = self._spelled(wanted)
        elif any(isinstance(label, int) for label in batch):  # Either side may be broadcast.
            whole = _Labelled(merged, batch)
            sizes = self._measure([(whole, batch), (x, rows), (y, columns)])
        else:
            sizes = self._measure([(x, batch + rows), (y, columns)])
        return _Labelled(self._make("tf.Reshape", [merged, sizes], wanted), labels)

    def transpose(self, x: _Labelled, labels: Labels) -> _Labelled:
        if labels == x.labels:
            return x
        order = self._ints([x.labels.index(label) for label in labels])
        return _Labelled(self._make("tf.Transpose", [x.value, order], x.sizes(labels)), labels)

    def _are_alike(self, labels: Labels, groups: Sequence[Labels]) -> bool:
        """Whether an axis for each label and an axis for each group come to the same shape."""
        first, second = (
            [[label for label in group if label not in self._units] for group in grouping]
            for grouping in (_singly(labels), groups)
        )
        return first == second

    def _merge(self, x: _Labelled, groups: Sequence[Labels]) -> Value:
        """Reshapes to one axis for each group."""
        if self._are_alike(x.labels, groups):
            return x.value
        shape = [product(x.sizes(group)) for group in groups]
        if _is_spellable(shape):
            return self._make("tf.Reshape", [x.value, self._spelled(shape)], shape)
        owners = [number for number, group in enumerate(groups) for _ in group]
        operands = [self._shape(x.value), self._ints(owners), tf.constant(self._b, len(groups))]
        sizes = self._vector("tf.UnsortedSegmentProd", operands, len(groups))
        return self._make("tf.Reshape", [x.value, sizes], shape)

    def _measure(self, parts: Sequence[tuple[_Labelled, Labels]]) -> Value:
        """The sizes that some axes of each tensor have at run time, as one vector."""
        shapes = [self._shape(x.value) for x, _ in parts]
        pieces = []
        for shape, (x, labels) in zip(shapes, parts, strict=True):
            if x.value.type.is_static:
                pieces.append(tf.constant(self._b, x.sizes(labels), i32))
            else:
                operands = [shape, self._ints([x.labels.index(label) for label in labels])]
                pieces.append(
                    self._vector("tf.Gather", operands, len(labels), validate_indices=True)
                )
        length = sum(len(labels) for _, labels in parts)
        return self._vector("tf.Concat", [tf.constant(self._b, 0), *pieces], length)

    def _shape(self, x: Value) -> Value:
        return self._vector("tf.Shape", [x], x.type.rank)

    def _spelled(self, shape: Sequence[Dim]) -> Value:
        return self._ints([-1 if size is None else size for size in shape], i64)

    def _ints(self, values: Sequence[int], element: Type = i32) -> Value:
        return arith.constant(self._b, values, TensorType((len(values),), element))

    def _vector(
        self, name: str, operands: Sequence[Value], length: Dim, **attributes: Attribute
    ) -> Value:
        return self._b.value(name, operands, TensorType((length,), i32), **attributes)

    def _make(
        self, name: str, operands: Sequence[Value], shape: Sequence[Dim], **attributes: Attribute
    ) -> Value:
        made = self._b.create(name, operands, [self._op.result.type.with_shape(shape)], attributes)
        if device := device_of(self._op):
            made.attributes["device"] = device
        return made.result
