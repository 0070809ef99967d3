"""From the emitters to an object file."""

from llvmlite import binding, ir

from tfbridge.microkernels.handler import emit_handler
from tfbridge.microkernels.interface import HANDLER, Tile
from tfbridge.microkernels.layer import emit_layer


def object_file(tile: Tile, processor: str) -> bytes:
    """It defines `HANDLER`. `processor` is one of LLVM's names."""
    source = ir.Module()
    emit_layer(source, "layer", tile)
    emit_handler(source, HANDLER, "layer")
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    target = binding.Target.from_triple(binding.get_process_triple())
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
