"""The compiler from Python: parse or import a module, run passes on it, and print it."""

from collections.abc import Iterable, Sequence

import tfbridge.compiler.pipelines  # noqa: F401
from tfbridge import ir
from tfbridge.files import PathLike
from tfbridge.ir import Operation, to_text

__all__ = ["import_model", "parse", "run_pipeline", "to_text"]


def parse(text: str, *, allow_unregistered: bool = False) -> Operation:
    """A verified module. `allow_unregistered` keeps the ops of unknown dialects."""
    return ir.parse_module(text, allow_unregistered=allow_unregistered)


def import_model(
    path: PathLike,
    signature: str | None = None,
    *,
    feeds: Sequence[str] = (),
    fetches: Sequence[str] = (),
    targets: Sequence[str] = (),
    tags: str | Iterable[str] | None = None,
) -> Operation:
    """A module whose `@main` is a signature, or else runs from `feeds` to `fetches` and `targets`.

    With none of them, it is the default signature or saved function, or else the whole graph.
    With `feeds` alone, it runs from those to the usual outputs.
    """
    from tfbridge.model import load

    model = load(path, tags=tags)
    if fetches or targets:
        return model.prune(feeds, fetches, targets, within=signature).function.import_module()
    if feeds:
        return model.cut(feeds, None, signature).function.import_module()
    return model.entry_point(signature).function.import_module()


def run_pipeline(
    module: Operation,
    pipeline: str | Iterable[str],
    *,
    verify_each: bool = True,
    check_each: bool = False,
) -> None:
    """Runs passes in place. `pipeline` is as for `-pass-pipeline`, or a list of such.

    `check_each` also runs the module after each pass, and raises if that has changed a result.
    """
    instruments = []
    if check_each:
        from tfbridge.reports.checking import Checker, Samples  # It loads the runtime.

        instruments.append(Checker(module, Samples()).around)
    ir.run_pipeline(module, pipeline, verify_each=verify_each, instruments=instruments)
