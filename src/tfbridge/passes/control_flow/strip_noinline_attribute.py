"""Removal of the mark by which a model forbids inlining."""

from tfbridge.dialects import func
from tfbridge.dialects.tf.names import NO_INLINE
from tfbridge.ir import Operation, module_pass


@module_pass("tf-strip-noinline-attribute")
def strip_noinline_attribute(module: Operation) -> None:
    """Takes `tf._noinline` off functions, so that the inliner may take them."""
    for op in module.body:
        if op.name == func.FUNC:
            op.attributes.pop(NO_INLINE, None)
