"""From the emitters to object files."""

from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir

from tfbridge.microkernels.code.attention import emit_attention
from tfbridge.microkernels.code.handler import emit_handler
from tfbridge.microkernels.code.interpreter import emit_interpreter
from tfbridge.microkernels.code.launcher import emit_launcher
from tfbridge.microkernels.code.layer import emit_layer
from tfbridge.microkernels.code.pooling import emit_pooling
from tfbridge.microkernels.code.product import emit_product
from tfbridge.microkernels.code.resampling import emit_resampling
from tfbridge.microkernels.code.winograd import emit_winograd
from tfbridge.microkernels.interface import HANDLER, LAUNCH, TILES, InstructionSet, tile_for

EMITTERS: dict[str, Callable[[Any, str, int], None]] = {
    LAUNCH: lambda module, name, _: emit_launcher(module, name),
    HANDLER: lambda module, name, _: emit_handler(module, name),
    "layer": lambda module, name, bits: emit_layer(module, name, TILES[bits]),
    "narrow_layer": lambda module, name, bits: emit_layer(module, name, tile_for(bits, 1)),
    "winograd": lambda module, name, bits: emit_winograd(module, name, TILES[bits]),
    "narrow_winograd": lambda module, name, bits: emit_winograd(module, name, tile_for(bits, 1)),
    "attention": lambda module, name, _: emit_attention(module, name),
    "resample": lambda module, name, bits: emit_resampling(module, name, TILES[bits].columns),
    "product": lambda module, name, bits: emit_product(module, name, TILES[bits]),
    "pool": lambda module, name, bits: emit_pooling(module, name, TILES[bits].columns),
    "wide_pool": lambda module, name, bits: emit_pooling(module, name, 2 * TILES[bits].columns),
    "fusion": lambda module, name, bits: emit_interpreter(module, name, TILES[bits].columns // 2),
}


def object_file(symbol: str, vector_bits: int, instructions: InstructionSet) -> bytes:
    """It defines one kernel, or a function that calls them."""
    source = ir.Module()
    source.triple, processor = instructions
    EMITTERS[symbol](source, symbol, vector_bits)
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    target = binding.Target.from_triple(source.triple)
    # The linker may put code and data more than 2 GiB apart.
    machine = target.create_target_machine(processor, opt=2, reloc="static", codemodel="large")
    module = binding.parse_assembly(str(source), binding.create_context())
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    # The loops are already unrolled and vectorised as they should be.
    passes = binding.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    passes.run(module, binding.create_pass_builder(machine, binding.PipelineTuningOptions()))
    return bytes(machine.emit_object(module))
