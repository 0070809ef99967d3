"""The program that a `_TPUCompileMlir` holds, and how its cores share its inputs and outputs."""

from collections.abc import Sequence

from tfbridge.dialects import func, tf, tf_device
from tfbridge.dialects.tf.names import MAIN
from tfbridge.errors import plural
from tfbridge.formats.protos import Message
from tfbridge.formats.shardings import Kind, Sharding, read_sharding
from tfbridge.ir import Builder, Operation, Type, Value, from_bytes, parse_module
from tfbridge.passes.replicas.embedded_modules import call_embedded
from tfbridge.passes.replicas.marks import CORES
from tfbridge.passes.replicas.spell_shardings import sharded
from tfbridge.passes.tpu.lowering.compile_metadata import read_metadata
from tfbridge.passes.tpu.lowering.shards import holders, join_tiles, sharding_fault, split_tiles

TEXT = "mlir_module"


class TpuProgram:
    """A view of a `_TPUCompileMlir`. Where its metadata is silent, every core holds a value."""

    def __init__(self, op: Operation) -> None:
        self.op = op
        self._metadata = read_metadata(op)
        self.replicas = max(int(self._metadata.num_replicas), 1)
        self.cores = len(op.results) - 1
        if self._metadata.num_cores_per_replica not in (0, self.cores):
            wanted = plural(self._metadata.num_cores_per_replica, "core")
            raise op.error(f"gives {plural(self.cores, 'program')}, but its metadata has {wanted}")

    def entry(self) -> Operation:
        """Its `@main`, parsed afresh."""
        module = parse_module(self.op.attributes.get(TEXT, ""), TEXT, allow_unregistered=True)
        main = module.body.symbol(MAIN)
        if main is None or main.name != func.FUNC or not func.has_body(main):
            raise self.op.error(f"needs a function @{MAIN} in its {TEXT}")
        return main

    def arguments_of(self, entry: Operation, core: int) -> list[Value | None]:
        """For each operand of the core's execution, the argument; None if it is only a tile."""
        arguments = entry.body.arguments
        shardings = self._shardings(self._metadata.args, entry.body.argument_types)
        return [
            None if sharding.is_split else argument
            for argument, (sharding, _) in zip(arguments, shardings, strict=True)
            if core in holders(sharding, self.cores)
        ]

    def result_counts(self) -> list[int]:
        """For each core."""
        outputs = self._shardings(self._metadata.retvals, func.function_type(self.entry()).results)
        held = [core for sharding, _ in outputs for core in holders(sharding, self.cores)]
        return [held.count(core) for core in range(self.cores)]

    def call(
        self, b: Builder, operands: Sequence[Sequence[Value]], module: Operation
    ) -> list[list[Value]]:
        """From the operands of each core to its results, by a cluster that works on whole values.

        The shardings become annotations, by which XLA deals the work out again.
        """
        entry = self.entry()
        signature = func.function_type(entry)
        inputs = self._shardings(self._metadata.args, signature.inputs)
        outputs = self._shardings(self._metadata.retvals, signature.results)
        whole = self._joined(b, operands, inputs, signature.inputs)
        cluster = tf_device.wrap(b, tf_device.CLUSTER, [], {CORES: self.cores})
        inner = Builder.before(cluster.body.terminator)
        results = call_embedded(inner, entry, module, _annotated(inner, whole, inputs))
        cluster.body.terminator.set_operands(_annotated(inner, results, outputs))
        shares: list[list[Value]] = [[] for _ in operands]
        for type, (sharding, _) in zip(signature.results, outputs, strict=True):
            value, cores = cluster.append_result(type), holders(sharding, self.cores)
            tiles = split_tiles(b, value, sharding) if sharding.is_split else [value]
            for number, core in enumerate(cores):
                shares[core].append(tiles[number * len(tiles) // len(cores)])
        return shares

    def _joined(
        self,
        b: Builder,
        operands: Sequence[Sequence[Value]],
        shardings: Sequence[tuple[Sharding, str]],
        types: Sequence[Type],
    ) -> list[Value]:
        for core, given in enumerate(operands):
            wanted = sum(core in holders(sharding, self.cores) for sharding, _ in shardings)
            if len(given) != wanted:
                raise self.op.error(
                    f"has a program that takes {plural(wanted, 'operand')} on core {core}, "
                    f"but is executed with {len(given)}"
                )
        remaining, whole = [iter(each) for each in operands], []
        for number, ((sharding, _), type) in enumerate(zip(shardings, types, strict=True)):
            pieces = [next(remaining[core]) for core in holders(sharding, self.cores)]
            if not all(tf.compatible(each.type.element, type.element) for each in pieces):
                other = pieces[0].type
                raise self.op.error(f"has a program whose input {number} is {type}, not {other}")
            tiles = pieces[:: sharding.copies]
            whole.append(join_tiles(b, tiles, sharding, type) if sharding.is_split else pieces[0])
        return whole

    def _shardings(
        self, described: Sequence[Message], types: Sequence[Type]
    ) -> list[tuple[Sharding, str]]:
        """Each with its spelling."""
        if described and len(described) != len(types):
            raise self.op.error(f"has metadata for {len(described)} of {len(types)} values")
        found = []
        for number, type in enumerate(types):
            text = from_bytes(described[number].sharding.SerializeToString()) if described else ""
            sharding = read_sharding(text)
            if sharding is None or (self.cores == 1 and not sharding.is_split):
                sharding = Sharding(Kind.REPLICATED)
            if fault := sharding_fault(sharding, type, self.cores):
                raise self.op.error(f"has a sharding that {fault}")
            found.append((sharding, text))
        return found


def _annotated(
    b: Builder, values: Sequence[Value], shardings: Sequence[tuple[Sharding, str]]
) -> list[Value]:
    """Those that are not split are left to XLA, since that may only be the default."""
    pairs = zip(values, shardings, strict=True)
    return [sharded(b, value, text) if each.is_split else value for value, (each, text) in pairs]
