"""Writing LLVM functions with Python's operators and `with` blocks.

Integers are signed, and 64 bits wide unless a type is given. An address is an integer.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, partialmethod
from itertools import accumulate
from types import SimpleNamespace
from typing import Any, TypeVar

from llvmlite import ir

from tfbridge.microkernels.interface import ARM, CACHE_LINE, FLOAT_BYTES, WORD

Type = Any
Choice = TypeVar("Choice", bound=int)
VOID, I8, I32, I64 = ir.VoidType(), ir.IntType(8), ir.IntType(32), ir.IntType(64)
F32, POINTER = ir.FloatType(), ir.PointerType()


def _element(type: Type) -> Type:
    return type.element if isinstance(type, ir.VectorType) else type


class Term:
    """A scalar or a vector. A number or a scalar that meets a vector stands for each lane."""

    def __init__(self, code: Emitter, value: Any) -> None:
        self.code, self.value, self.type = code, value, value.type

    def _binary(self, on_integers: str, on_floats: str, other: Operand) -> Term:
        instruction = on_floats if _element(self.type) == F32 else on_integers
        return self.code.emit(instruction, self, self.code.term(other, self.type))

    def _compare(self, relation: str, other: Operand) -> Term:
        instruction = "fcmp_ordered" if _element(self.type) == F32 else "icmp_signed"
        return self.code.emit(instruction, relation, self, self.code.term(other, self.type))

    __add__ = partialmethod(_binary, "add", "fadd")
    __sub__ = partialmethod(_binary, "sub", "fsub")
    __mul__ = partialmethod(_binary, "mul", "fmul")
    __truediv__ = partialmethod(_binary, "", "fdiv")
    __floordiv__ = partialmethod(_binary, "udiv", "")
    __mod__ = partialmethod(_binary, "urem", "")
    __and__ = partialmethod(_binary, "and_", "")
    __or__ = partialmethod(_binary, "or_", "")
    __rshift__ = partialmethod(_binary, "ashr", "")
    __lshift__ = partialmethod(_binary, "shl", "")
    __lt__ = partialmethod(_compare, "<")
    __gt__ = partialmethod(_compare, ">")
    __ge__ = partialmethod(_compare, ">=")
    equals = partialmethod(_compare, "==")

    def __neg__(self) -> Term:
        return self.code.emit("fneg", self)

    def is_nan(self) -> Term:
        return self.code.emit("fcmp_unordered", "uno", self, self)

    def intrinsic(self, name: str, *others: Operand) -> Term:
        """One of LLVM's functions on vectors of floats, such as `sqrt`."""
        operands = (self.code.term(each, self.type) for each in others)
        return self.code.call(f"llvm.{name}.v{self.type.count}f32", self.type, self, *operands)

    def folded(self, combine: Callable[[Term, Term], Term]) -> Term:
        """The lanes as one scalar, by halves."""
        vector, count = self, self.type.count
        while count := count // 2:
            vector = combine(vector.lanes(range(count)), vector.lanes(range(count, 2 * count)))
        return self.code.emit("extract_element", vector, I32(0))

    def is_index_into(self, size: Operand) -> Term:
        return self.code.emit("icmp_unsigned", "<", self, self.code.term(size, self.type))

    def select(self, if_true: Operand, if_false: Term) -> Term:
        return self.code.emit("select", self, self.code.term(if_true, if_false.type), if_false)

    def at_least(self, floor: Operand) -> Term:
        """NaN stays."""
        return (self < floor).select(floor, self)

    def at_most(self, ceiling: Operand) -> Term:
        return (self > ceiling).select(ceiling, self)

    def lanes(self, chosen: Iterable[int], following: Term | None = None) -> Term:
        """Of this vector, and then of the one `following`, which is by default the same."""
        order = list(chosen)
        indices = ir.Constant(ir.VectorType(I32, len(order)), order)
        return self.code.emit("shuffle_vector", self, following or self, indices)

    def times_plus(self, factor: Operand, addend: Operand) -> Term:
        """A fused multiply-add."""
        return self.intrinsic("fma", factor, addend)


Operand = Term | float


class Variable:
    """LLVM turns it into registers."""

    def __init__(self, code: Emitter, initial: Term) -> None:
        self._code, self._type = code, initial.type
        self._slot = code.allocate(initial.type)
        self.set(initial)

    def get(self) -> Term:
        return self._code.emit("load", self._slot)

    def set(self, value: Operand) -> None:
        self._code.emit("store", self._code.term(value, self._type), self._slot)


class Emitter:
    """The body of one function, whose parameters are integers."""

    def __init__(self, module: Any, name: str, parameters: int, result: Type = VOID) -> None:
        self.module, self.is_for_arm = module, module.triple == ARM
        self.function = ir.Function(module, ir.FunctionType(result, [I64] * parameters), name)
        self.function.attributes.add("nounwind")
        self.parameters = [Term(self, each) for each in self.function.args]
        entry, body = self.function.append_basic_block(), self.function.append_basic_block()
        self._allocations = ir.IRBuilder(entry)
        self._allocations.position_before(self._allocations.branch(body))
        self._builder = ir.IRBuilder(body)

    def emit(self, instruction: str, *operands: Any, **options: Any) -> Term:
        values = (each.value if isinstance(each, Term) else each for each in operands)
        return Term(self, getattr(self._builder, instruction)(*values, **options))

    def term(self, value: Operand | Sequence[int], type: Type = I64) -> Term:
        if not isinstance(value, Term):
            return Term(self, ir.Constant(type, value))
        if value.type == type:
            return value
        if (value.type, type.element) == (I64, I32):
            value = self.emit("trunc", value, I32)
        first = self.emit("insert_element", ir.Constant(type, None), value, I32(0))
        return first.lanes([0] * type.count)

    def call(self, callee: str | Term, result: Type, *arguments: Operand) -> Term:
        """Calls a function by name, declaring it if need be, or by address."""
        values = [each.value if isinstance(each, Term) else I64(each) for each in arguments]
        type = ir.FunctionType(result, [each.type for each in values])
        if isinstance(callee, Term):
            return self.emit("call", self.emit("inttoptr", callee, ir.PointerType(type)), values)
        function = self.module.globals.get(callee) or ir.Function(self.module, type, callee)
        return self.emit("call", function, values)

    # Memory

    def allocate(self, type: Type, count: int = 1) -> Term:
        return Term(self, self._allocations.alloca(type, count))

    def scratch(self, size: int) -> Term:
        """The address of so many bytes on the stack, at the start of a cache line."""
        bytes = self.allocate(I8, size)
        bytes.value.align = CACHE_LINE
        return self.address_of(bytes)

    def variable(self, initial: Operand, type: Type = I64) -> Variable:
        return Variable(self, initial if isinstance(initial, Term) else self.term(initial, type))

    def address_of(self, pointer: Any) -> Term:
        return self.emit("ptrtoint", pointer, I64)

    def address_of_function(self, other: Emitter) -> Term:
        """It becomes private to the module, or on Arm its address would need a table of offsets."""
        other.function.linkage = "internal"
        return self.address_of(other.function)

    def _pointer(self, address: Term) -> Term:
        return self.emit("inttoptr", address, POINTER)

    def load(self, address: Term, type: Type = I64, mask: Term | None = None) -> Term:
        """The mask is from `first_lanes`. The other lanes are not read, and give zero."""
        if mask is None:
            return self.emit("load", self._pointer(address), align=4, typ=type)
        arguments = self._pointer(address), self.term(4, I32), mask, self.term(0, type)
        masked = partial(self.call, f"llvm.masked.load.v{type.count}f32.p0", type, *arguments)
        if not self.is_for_arm:
            return masked()
        # NEON has no masks, so that a masked load goes lane by lane.
        result, last = self.variable(0.0, type), I32(type.count - 1)
        for is_whole in self.either(self.emit("extract_element", mask, last)):
            result.set(self.load(address, type) if is_whole else masked())
        return result.get()

    def store(self, address: Term, value: Operand) -> None:
        value = value if isinstance(value, Term) else self.term(value)
        self.emit("store", value, self._pointer(address), align=4)

    def words(self, address: Term, names: Iterable[str]) -> SimpleNamespace:
        """Reads consecutive integers."""
        return SimpleNamespace(**{x: self.load(address + n * WORD) for n, x in enumerate(names)})

    def records(self, address: Term, *kinds: Sequence[str]) -> list[SimpleNamespace]:
        """Reads consecutive runs of `words`."""
        starts = accumulate(map(len, kinds), initial=0)
        return [self.words(address + at * WORD, x) for x, at in zip(kinds, starts, strict=False)]

    def first_lanes(self, count: Term, lanes: int) -> Term:
        """A mask. The count may be more than there are."""
        return self.term(list(range(lanes)), ir.VectorType(I32, lanes)) < count.at_most(lanes)

    def store_first(self, address: Term, vector: Term, count: Term) -> None:
        """Stores so many lanes, or all."""
        self.store_each([address], [vector], count)

    def store_each(self, addresses: Sequence[Term], vectors: Sequence[Term], count: Term) -> None:
        """Stores so many lanes of each vector, or all.

        A part goes in pieces that are powers of two, as masked stores are slow on AMD's processors.
        """
        lanes = size = vectors[0].type.count
        for is_whole in self.either(count >= lanes):
            if is_whole:
                for address, vector in zip(addresses, vectors, strict=True):
                    self.store(address, vector)
                continue
            rests = list(map(self.variable, vectors))
            while size := size // 2:
                with self.when((count & size) > 0):
                    stored = (count & -2 * size) * FLOAT_BYTES
                    for address, rest in zip(addresses, rests, strict=True):
                        self.store(address + stored, rest.get().lanes(range(size)))
                        rest.set(rest.get().lanes(range(size, size + lanes)))

    def prefetch(self, address: Term) -> None:
        """For reading, into the second level of the cache. Any address is harmless."""
        options = (self.term(each, I32) for each in (0, 2, 1))
        self.call("llvm.prefetch.p0", VOID, self._pointer(address), *options)

    def fetch_add(self, address: Term, amount: Operand) -> Term:
        """Atomic. It gives the value from before."""
        return self.emit("atomic_rmw", "add", self._pointer(address), self.term(amount), "seq_cst")

    def exchange(self, address: Term, value: Operand) -> Term:
        """Atomic. It gives the value from before."""
        return self.emit("atomic_rmw", "xchg", self._pointer(address), self.term(value), "seq_cst")

    def load_shared(self, address: Term) -> Term:
        """An integer that other threads write."""
        return self.emit("load_atomic", self._pointer(address), "seq_cst", WORD, typ=I64)

    # Control flow

    @contextmanager
    def when(self, condition: Term) -> Iterator[None]:
        with self._builder.if_then(condition.value):
            yield

    def either(self, condition: Term) -> Iterator[bool]:
        """Goes through the code for true, then that for false."""
        with self._builder.if_else(condition.value) as branches:
            for holds, branch in zip((True, False), branches, strict=True):
                with branch:
                    yield holds

    def cases(self, key: Term, choices: Iterable[Choice]) -> Iterator[Choice]:
        """Goes through the code for each value of the key."""
        after = self.function.append_basic_block()
        switch = self._builder.switch(key.value, after)
        for choice in choices:
            switch.add_case(I64(int(choice)), block := self.function.append_basic_block())
            self._builder.position_at_end(block)
            yield choice
            self._builder.branch(after)
        self._builder.position_at_end(after)

    @contextmanager
    def forever(self) -> Iterator[Any]:
        """Gives the block after the loop, for `leave_if`."""
        body, after = self.function.append_basic_block(), self.function.append_basic_block()
        self._builder.branch(body)
        self._builder.position_at_end(body)
        yield after
        self._builder.branch(body)
        self._builder.position_at_end(after)

    def leave_if(self, condition: Term, after: Any) -> None:
        with self.when(condition):
            self._builder.branch(after)

    @contextmanager
    def loop(self, start: Operand, stop: Operand, step: Operand = 1) -> Iterator[Term]:
        """It runs at least once."""
        counter = self.variable(start)
        with self.forever() as after:
            yield (index := counter.get())
            counter.set(following := index + step)
            self.leave_if(following >= stop, after)

    @contextmanager
    def guarded_loop(self, start: Operand, stop: Term, step: Operand = 1) -> Iterator[Term]:
        """It may not run at all."""
        with self.when(stop > start), self.loop(start, stop, step) as index:
            yield index
