"""Lowering of tensor lists, which XLA does not have."""

from tfbridge.ir import Operation, module_pass
from tfbridge.passes.shapes.shape_inference import shape_inference
from tfbridge.passes.state.containers.list_buffers import ListBuffers


@module_pass("tf-tensor-list-ops-decomposition")
def tensor_list_ops_decomposition(
    module: Operation, *, strict: bool = False, open_sizes: bool = False
) -> None:
    """Models each bounded tensor list in @main as a dense buffer and a length.

    `strict` is for compiling, once calls are inlined and control flow has regions. It derives
    element shapes and bounds from how each list is used, inferring shapes as it goes, and checks
    every index and length when the program runs. Lists of strings, and those that other ops
    take, stay as they are. With `open-sizes` too, items may have open sizes, and so may the length
    of a list that no loop lengthens.
    """
    decomposition = ListBuffers(module, strict, open_sizes)
    for function in decomposition.roots():
        if strict:
            decomposition.infer_sizes(function)
        decomposition.run(function)
        if strict:
            shape_inference(module, strict=True)
