"""Dead argument elimination."""

from tfbridge.dialects import func
from tfbridge.ir import Operation, module_pass


@module_pass("tfbridge-erase-unused-arguments")
def erase_unused_arguments(module: Operation, *, keep: int = 0) -> None:
    """Drops the arguments of `@main` that nothing uses, but for the first `keep`."""
    main = func.main_of(module)
    func.erase_arguments(
        main, [each.index for each in main.body.arguments[keep:] if not each.use_count]
    )
