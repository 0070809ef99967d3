from tfbridge.dialects import func
from tfbridge.ir import Operation, module_pass


@module_pass("tf-strip-noinline-attribute")
def strip_noinline_attribute(module: Operation) -> None:
    """Takes `tf._noinline` off functions, so that the inliner may take them."""
    for op in module.body:
        if op.name == func.FUNC:
            op.attributes.pop("tf._noinline", None)
