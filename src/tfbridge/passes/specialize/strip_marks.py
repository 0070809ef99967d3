"""The last clean-up before a module goes to XLA."""

from tfbridge.dialects import func
from tfbridge.ir import Operation, module_pass


@module_pass("tfbridge-strip-marks")
def strip_marks(module: Operation) -> None:
    """Removes the attributes of the module and of `@main` that say how to call it.

    They mean nothing to XLA, so the runtime reads them first.
    """
    main = func.main_of(module)
    func.set_argument_attributes(main, ())
    func.set_result_attributes(main, ())
    main.attributes = {name: each for name, each in main.attributes.items() if "." not in name}
    module.attributes.clear()
