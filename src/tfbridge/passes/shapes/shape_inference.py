"""The shape inference pass: it runs `propagation.py`, reports faults, and commits."""

import re

from tfbridge.dialects import func, tf
from tfbridge.dialects.tf.names import MAIN
from tfbridge.errors import Error, plural
from tfbridge.ir import Operation, Shape, Type, Value, module_pass
from tfbridge.passes.shapes.attached_functions import HOST_COMPUTE, send_constants_to_host
from tfbridge.passes.shapes.commit import commit
from tfbridge.passes.shapes.propagation import Propagation


@module_pass("tf-shape-inference")
def shape_inference(
    module: Operation,
    *,
    max_iterations: int = 10,
    input_arg_shapes: str = "",
    enable_stablehlo_propagation: bool = False,
    strict: bool = False,
    jax_kernels: bool = True,
) -> None:
    """Refines tensor types to a fixed point, across calls and control flow.

    `input-arg-shapes` gives the shapes of the arguments of @main, as in `1,28,28:?,10`. The
    module inside an XlaCallModule is never rewritten; `enable-stablehlo-propagation` refuses one.

    `strict` is for compiling. An op that cannot take its operands is then an error, unless it lies
    in a branch or a loop. A loop keeps a shape only if its body is shown to. It also finds more
    than TensorFlow does: the lengths of lists, and which region a conditional takes, by which the
    conditional is replaced.

    With `jax-kernels`, an op that has no rule is traced, which loads JAX.
    """
    entry_types = _entry_types(module, input_arg_shapes) if input_arg_shapes else {}
    for op in module.walk(HOST_COMPUTE):
        send_constants_to_host(op)
    for op in module.walk("tf.XlaCallModule") if enable_stablehlo_propagation else ():
        raise op.error(
            "cannot have the shapes inside its module refined here",
            "drop enable-stablehlo-propagation; the module is specialised when the op is lowered",
        )
    inferred = Propagation(module, strict, jax_kernels)
    if not inferred.run(entry_types, max(max_iterations, 1)):
        module.warn(
            f"still had types to refine after {plural(max_iterations, 'sweep')}",
            "raise max-iterations",
        )
    for op, fault in inferred.faults.items():
        if strict and op not in inferred.guarded:
            error = op.error(fault, f"its operands are {', '.join(map(str, op.operand_types))}")
            inferred.types.undo()
            raise error
    commit(inferred)


def _entry_types(module: Operation, text: str) -> dict[Value, Type]:
    shapes = [_parse_shape(each) for each in text.split(":")]
    main = module.body.symbol(MAIN)
    if main is None or main.name != func.FUNC or not func.has_body(main):
        raise module.error("has no function @main, which input-arg-shapes is for")
    arguments = main.body.arguments
    if len(shapes) != len(arguments):
        count = plural(len(arguments), "argument")
        raise main.error(f"takes {count}, but input-arg-shapes gives {len(shapes)}")
    types: dict[Value, Type] = {}
    for argument, shape in zip(arguments, shapes, strict=True):
        type = types[argument] = argument.type.with_shape(shape)
        if not tf.compatible(argument.type, type):
            raise main.error(f"takes {argument.type} as argument {argument.index}, not {type}")
    return types


def _parse_shape(text: str) -> Shape:
    sizes = [size.strip() for size in text.split(",")] if text.strip() else []
    if not all(re.fullmatch(r"[0-9]+|\?|-1", size) for size in sizes):
        raise Error(f"input-arg-shapes needs a rank and sizes, as in 1,?,3, but has '{text}'")
    return tuple(int(size) if size.isdigit() else None for size in sizes)
