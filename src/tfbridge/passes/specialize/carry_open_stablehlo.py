"""StableHLO with open sizes, which only refinement for each call can make fit for XLA."""

from tfbridge.dialects import func
from tfbridge.dialects.tf import ShapeAttr
from tfbridge.dialects.tf.names import MAIN
from tfbridge.ir import Block, Builder, Operation, TensorType, module_pass, to_text

_OWN_DIALECTS = {"func", "stablehlo", "chlo"}
_VERSION = 9


@module_pass("tfbridge-carry-open-stablehlo")
def carry_open_stablehlo(module: Operation) -> None:
    """If the module is all StableHLO and has open sizes, makes `@main` an XlaCallModule of it."""
    ops, main = list(module.walk()), module.body.symbol(MAIN)
    if main is None or not {op.spec.dialect for op in ops} <= _OWN_DIALECTS:
        return
    types = (type for op in ops if op.spec.dialect != "func" for type in op.result_types)
    if all(type.is_static for type in types if isinstance(type, TensorType)):
        return
    signature = func.function_type(main)
    attributes = {
        "module": to_text(module, generic=True),
        "version": _VERSION,
        "Sout": tuple(ShapeAttr(type.shape) for type in signature.results),
    }
    main.regions[0].take()
    b = Builder.at_end(main.regions[0].append(Block(signature.inputs)), main.location)
    call = b.create("tf.XlaCallModule", main.body.arguments, signature.results, attributes)
    b.create(func.RETURN, call.results)
