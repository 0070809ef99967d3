"""The two halves of a function in which the result of a loop decides a shape."""

from tfbridge.analysis.constant_arguments import constant_values
from tfbridge.dialects import func
from tfbridge.ir import Operation, Value, erase_dead_ops, is_loop, module_pass
from tfbridge.legalize.services import constant_operands
from tfbridge.passes.signatures import check_not_exported, check_one_block


def deciding_results(main: Operation) -> list[Value]:
    """The results of its outermost loops that XLA needs as constants."""
    needed = constant_values(main, constant_operands)
    return [
        result for loop in filter(is_loop, main.body) for result in loop.results if result in needed
    ]


@module_pass("tfbridge-return-deciding-results")
def return_deciding_results(module: Operation) -> None:
    """Makes `@main` return only those results of its loops that decide a shape.

    It then updates no variable, so the marks of its arguments and results go.
    """
    main = _free_main(module)
    main.body.terminator.set_operands(deciding_results(main))
    func.set_argument_attributes(main, ())
    func.set_result_attributes(main, ())
    func.refresh_type(main)
    erase_dead_ops(main)


@module_pass("tfbridge-feed-deciding-results")
def feed_deciding_results(module: Operation) -> None:
    """Makes `@main` take what `tfbridge-return-deciding-results` returns, as its last arguments."""
    main = _free_main(module)
    for result in deciding_results(main):
        result.replace_uses(func.add_argument(main, result.type))


def _free_main(module: Operation) -> Operation:
    main = func.main_of(module)
    check_one_block(main)
    check_not_exported(main)
    return main
