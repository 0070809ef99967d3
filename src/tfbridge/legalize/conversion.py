"""Converting a function's `tf` ops to StableHLO: which tier goes first, and what is left over."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from tfbridge.dialects import func, tf
from tfbridge.dialects.stablehlo.builder import Declined, HloBuilder
from tfbridge.dialects.tf import traits
from tfbridge.dialects.tf.calling import Invalid, OpFunction, as_results
from tfbridge.dialects.tf.types import HandleType, QuantizedType
from tfbridge.dialects.tfbridge import ASSUMPTION, CHECK, FIT_BUFFER
from tfbridge.errors import first_few, plural
from tfbridge.ir import (
    Array,
    Builder,
    CompileError,
    Dim,
    Operation,
    TensorType,
    Type,
    Value,
    erase_dead_ops,
    error_at,
    i1,
    i32,
    i64,
    is_dead,
)
from tfbridge.ir.types import shapes_compatible
from tfbridge.kernels.jax_registry import find_kernel
from tfbridge.kernels.runners import can_run
from tfbridge.kernels.user_registry import how_to_register, user_host_kernel, user_kernels
from tfbridge.legalize.dynamic import dynamic_lowerings
from tfbridge.legalize.dynamic.buffers import allocate_buffers
from tfbridge.legalize.dynamic.constraints import Operands
from tfbridge.legalize.dynamic.control_flow import lower_with_open_types
from tfbridge.legalize.dynamic.fourier import pad_short_signal
from tfbridge.legalize.dynamic.polymorphic import lower_by_kernel
from tfbridge.legalize.dynamic.random import make_stateless
from tfbridge.legalize.dynamic.shardings import lower_sharding
from tfbridge.legalize.dynamic.size_arithmetic import scalarize_sizes
from tfbridge.legalize.dynamic.window_gradients import derived_sizes
from tfbridge.legalize.native import native_lowerings
from tfbridge.legalize.structure import (
    as_type,
    convert_ranked_casts,
    most_precise,
    stored_type,
    structural_lowering,
)
from tfbridge.passes.replicas.marks import SHARDING
from tfbridge.passes.shapes.partial_evaluation import PartialEvaluator
from tfbridge.passes.state.seed_random_ops import SEEDED

Tier = Callable[[HloBuilder, Operation], Sequence[Value]]

# These stay native when kernels are preferred: each is one StableHLO op or none, which a trace
# could only repeat more slowly.
ALWAYS_NATIVE = frozenset(
    f"tf.{name}" for name in ("Abs", "Ceil", "Floor", "Identity", "LogicalNot", "Neg", "Shape")
)
_MOST_SIZES = 64
_NO_LOWERING = "has no lowering"


@dataclass
class Conversion:
    """The dialect conversion from `tf` to StableHLO, with the tiers that it may use."""

    native: bool = True
    fallback: bool = False
    prefer_fallback: bool = False
    keep_checks: bool = False
    static_only: bool = False
    """Leaves out all of `dynamic/`."""
    _entries: dict[tuple[Operation, int], list[Dim]] = field(default_factory=dict, init=False)
    """What is known of the operands that hold sizes, but are not constant."""
    _reasons: dict[Operation, str] = field(default_factory=dict, init=False)

    def convert(self, function: Operation) -> None:
        if not self.static_only:
            self._prepare_dynamic_ops(function)
        self._fold_constant_operands(function)
        for argument in function.body.arguments:
            if isinstance(argument.type.element, QuantizedType):
                argument.type = stored_type(argument.type)
        for op in function.walk(post_order=True):
            if (op.spec.dialect == "tf" and not op.spec.terminator) or op.name == FIT_BUFFER:
                self._convert_op(op)
        if not self.keep_checks:
            for check in function.walk(CHECK):
                if ASSUMPTION not in check.attributes:
                    check.erase()
        if not self.static_only:
            convert_ranked_casts(function)
        erase_dead_ops(function)
        func.refresh_type(function)

    def _prepare_dynamic_ops(self, function: Operation) -> None:
        allocate_buffers(function)
        scalarize_sizes(function)
        for op in function.walk(*traits.REAL_FFT):
            pad_short_signal(op)
        for op in function.walk(*SEEDED):
            if self._may_use_fallback(op):
                make_stateless(op)

    def _may_use_fallback(self, op: Operation) -> bool:
        """A random op that TensorFlow lowers by itself brings its stateless form along."""
        if self.fallback or op.name in traits.LOWERS_WITHOUT_FALLBACK:
            return True
        return op.name == SEEDED["tf.RandomShuffle"]

    def _kernel_of(self, op: Operation) -> OpFunction | None:
        return find_kernel(op.name) if self._may_use_fallback(op) else None

    def _fold_constant_operands(self, function: Operation) -> None:
        """Works out the values that lowerings need, while the ops that give them are still `tf`."""
        known = PartialEvaluator()
        for op in function.walk():
            lowering: OpFunction | None = native_lowerings().get(op.name) if self.native else None
            if lowering is None and not structural_lowering.get(op.name):
                lowering = self._kernel_of(op)
            for number in lowering.constant_operands(op) if lowering else ():
                operand = op.operands[number]
                if tf.constant_array(operand) is not None:
                    continue
                if (array := known.value(operand)) is not None:
                    op.set_operand(
                        number, tf.constant(Builder.before(op), array, operand.type.element)
                    )
                elif not self.static_only and operand.type.is_static and _holds_sizes(op, number):
                    self._entries[op, number] = known.entries(operand)

    def _tiers(self, op: Operation) -> Iterator[Tier]:
        if user_host_kernel(op.name):
            return
        if lower := structural_lowering.get(op.name):
            if self.native or op.spec.constant:
                yield lower
                if not self.static_only and op.regions:
                    yield lower_with_open_types
            return
        if op.name == SHARDING and not self.static_only:
            yield lower_sharding
        has_kernel_first = op.name in user_kernels() or (
            self.prefer_fallback and op.name not in ALWAYS_NATIVE
        )
        has_native = self.native and op.name in native_lowerings()
        if has_native and not (self.fallback and has_kernel_first):
            yield self._native
        if kernel := self._kernel_of(op):
            yield partial(self._kernel, kernel)
        if has_native and self.fallback and has_kernel_first:
            yield self._native
        if self.static_only:
            return
        if self._may_use_fallback(op) and (dynamic := dynamic_lowerings().get(op.name)):
            yield lambda b, op: dynamic(b, op, *map(most_precise, op.operands))
        if kernel:
            yield partial(self._polymorphic_kernel, kernel)

    def _convert_op(self, op: Operation) -> None:
        if is_dead(op):
            return
        b = HloBuilder.before(op)
        for tier in self._tiers(op):
            try:
                results = tier(b, op)
            except Declined as reason:  # What it has built is dead, and goes with the rest.
                self._reasons[op] = str(reason)
            except Invalid as fault:
                self._fail(b, op, str(fault))
                return
            else:
                self._replace(b, op, results)
                return

    def _replace(self, b: HloBuilder, op: Operation, values: Sequence[Value]) -> None:
        if len(values) != len(op.results):
            raise op.error(f"has {plural(len(op.results), 'result')}, but gives {len(values)}")
        for result, value in zip(op.results, values, strict=True):
            if result.use_count:
                if not _is_as_declared(value.type, result.type):
                    raise op.error(f"is declared to give {result.type}, but gives {value.type}")
                result.replace_uses(as_type(b, value, result.type))
        op.erase()

    def _fail(self, b: HloBuilder, op: Operation, message: str) -> None:
        """In a branch or a loop, an invalid op is an error only if it is reached."""
        may_be_skipped = op.parent_op is not None and op.parent_op.name != func.FUNC
        if not (self.keep_checks and may_be_skipped and all(t.is_static for t in op.result_types)):
            raise op.error(message)
        b.check(b.scalar(False, i1), f"'{op.name}' {message}")
        op.replace(b.constant(0, stored_type(type)) for type in op.result_types)

    def _operands(
        self, op: Operation, function: OpFunction, any_shape: bool = False
    ) -> tuple[list[Value], dict[int, Array]]:
        values, constants = list(map(most_precise, op.operands)), {}
        for number in function.constant_operands(op):
            if (array := tf.constant_array(values[number])) is None:
                raise Declined(f"needs the value of operand {number} at compile time")
            constants[number] = array
        for number, value in enumerate(values):
            if number not in constants:
                stored_type(value.type)
                if not value.type.is_static and not any_shape:
                    raise Declined(f"needs static shapes, but operand {number} is {value.type}")
        return values, constants

    def _native(self, b: HloBuilder, op: Operation) -> Sequence[Value]:
        lowering = native_lowerings()[op.name]
        values, constants = self._operands(op, lowering, lowering.any_shape)
        operands = [constants.get(number, value) for number, value in enumerate(values)]
        try:
            keywords = lowering.keywords(op)
        except Invalid as unsupported:
            raise Declined(str(unsupported)) from None
        results = as_results(lowering.function(b, *lowering.grouped(op, operands), **keywords))
        for each in results:
            if each.type.rank is None and each.op and each.op.spec.dialect == "stablehlo":
                raise Declined("needs operands of known rank")
        return results

    def _kernel(self, kernel: OpFunction, b: HloBuilder, op: Operation) -> Sequence[Value]:
        from tfbridge.kernels.tracing import trace

        values, constants = self._operands(op, kernel)
        traced = trace(op, kernel, [value.type for value in values], constants)
        return traced.splice(b, [v for number, v in enumerate(values) if number not in constants])

    def _polymorphic_kernel(
        self, kernel: OpFunction, b: HloBuilder, op: Operation
    ) -> Sequence[Value]:
        values, constants, entries = list(map(most_precise, op.operands)), {}, {}
        for number in kernel.constant_operands(op):
            if (array := tf.constant_array(values[number])) is not None:
                constants[number] = array
            elif _holds_sizes(op, number):
                unknown: list[Dim] = [None] * values[number].type.size
                entries[number] = self._entries.get((op, number), unknown)
            else:
                raise Declined(f"needs the value of operand {number} at compile time")
        for number, value in enumerate(values):
            if number not in constants and stored_type(value.type).rank is None:
                raise Declined(f"needs known ranks, but operand {number} is {value.type}")
        operands = Operands([value.type for value in values], constants, entries)
        operands.quotients = derived_sizes(op, operands, kernel.keywords(op))
        return lower_by_kernel(b, op, kernel, values, operands)

    def leftover_error(self, function: Operation) -> CompileError | None:
        """One error for all the `tf` ops that remain."""
        groups: dict[tuple[str, str], list[Operation]] = defaultdict(list)
        for op in function.walk():
            if op.spec.dialect.startswith("tf") and op.name != CHECK and not op.spec.terminator:
                groups[op.name, self._reason(op)].append(op)
        if not groups:
            return None
        notes = [
            f"{name} ({len(ops)}) {reason}: {_places(ops)}"
            for (name, reason), ops in groups.items()
        ]
        lacking = [ops[0] for (_, reason), ops in groups.items() if reason == _NO_LOWERING]
        notes += _advice(lacking)
        count = sum(map(len, groups.values()))
        first = next(iter(groups.values()))[0]
        return error_at(first.location, f"cannot lower {plural(count, 'op')} to StableHLO", *notes)

    def _reason(self, op: Operation) -> str:
        if op in self._reasons:
            return self._reasons[op]
        if not self.fallback and (find_kernel(op.name) or op.name in SEEDED):
            return "lowers only with use-tf2xla-fallback"
        return _NO_LOWERING


def _advice(ops: Sequence[Operation]) -> list[str]:
    """What to do about those that have no lowering: a line for each kind."""
    notes: dict[str, str] = {}
    for op in ops:
        types = (*op.operand_types, *op.result_types)
        elements = [each.element for each in types if isinstance(each, TensorType)]
        if op.name in traits.TPU:
            notes["tpu"] = "tfbridge run and tfbridge.load take a graph for TPUs through the bridge"
        elif op.spec.dialect != "tf" or any(isinstance(each, HandleType) for each in elements):
            notes["state"] = "tf-to-hlo-pipeline first removes graphs, variables and lists"
        elif can_run(op):
            notes["host"] = "tfbridge run and tfbridge.load run on the host what XLA cannot compile"
        else:
            notes.setdefault("kernel", how_to_register(op.name))
    return list(notes.values())


def _holds_sizes(op: Operation, number: int) -> bool:
    type = most_precise(op.operands[number]).type
    is_short = type.is_static and type.size <= _MOST_SIZES and type.element in (i32, i64)
    return is_short and number in traits.SIZE_OPERANDS.get(op.name, ())


def _places(ops: Sequence[Operation]) -> str:
    return first_few([op.location.node_name or op.location.describe() or "?" for op in ops])


def _is_as_declared(given: Type, declared: Type) -> bool:
    """By dtype, since references and quantized integers are lowered to plain ones."""
    return given.dtype == declared.dtype and shapes_compatible(given.shape, declared.shape)
