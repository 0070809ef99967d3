"""Importing a part of a model, with the ops that users' kernels declare."""

import os
from collections.abc import Sequence

from tfbridge.dialects import func, tf
from tfbridge.errors import Error, InvalidInput, Unsupported
from tfbridge.formats.importing.topology import parse_edge
from tfbridge.formats.mlir_source import MlirGraph
from tfbridge.formats.sources import Graph, Source, endpoints
from tfbridge.formats.stored_model import StoredSignature, TensorInfo
from tfbridge.ir import Builder, Operation, lookup_symbol
from tfbridge.kernels.user_registry import custom_op_results

INLINING = """tf-executor-graph-pruning, tfbridge-alias-references, tf-functionalize-control-flow,
    tf-executor-to-functional-conversion, tf-functional-control-flow-to-regions,
    inline{force default-pipeline=}, tfbridge-references-to-resources, symbol-dce"""
"""Leaves of an imported module one function, whose ops keep the names of their nodes."""


def import_function(
    source: Graph, feeds: Sequence[str], fetches: Sequence[str], targets: Sequence[str]
) -> Operation:
    """The paths of assets become constants, unless they are fed."""
    fed = set(map(parse_edge, feeds))
    assets = {name: path for name, path in source.assets.items() if parse_edge(name) not in fed}
    module = source.import_graph([*feeds, *assets], fetches, targets, custom_op_results)
    if isinstance(source, MlirGraph):
        from tfbridge.compiler.running import run_passes  # A warm start loads no pass.

        run_passes(module, "tfbridge-raise")
    if assets and (main := lookup_symbol(module, "main")):
        arguments, b = main.body.arguments[len(feeds) :], Builder.at_start(main.body)
        for argument, path in zip(arguments, assets.values(), strict=True):
            argument.replace_uses(tf.constant(b, os.fsencode(path), tf.string))
        func.erase_arguments(main, [each.index for each in arguments])
    return module


def import_for_any_shapes(
    source: Graph, feeds: Sequence[str], fetches: Sequence[str], targets: Sequence[str]
) -> Operation:
    """Without the shapes that its placeholders declare, which a TensorFlow session ignores."""
    module = import_function(source, feeds, fetches, targets)
    main = func.main_of(module)
    for argument in main.body.arguments:
        argument.type = argument.type.with_shape(None)
    func.refresh_type(main)
    return module


def identity_of(source: Source) -> tuple[str, list[str]]:
    """All that its imported functions depend on: the graph, and where the assets lie."""
    return source.digest, list(map(str, source.assets.values()))


def import_signature(source: Graph, signature: StoredSignature) -> Operation:
    return import_function(source, *endpoints(signature))


def tensor_info(source: Graph, name: str) -> TensorInfo:
    """Of a tensor that the caller names."""
    try:
        return TensorInfo(name, source.tensor_type(name, custom_op_results))
    except Unsupported:
        raise
    except Error as error:
        raise InvalidInput(str(error)) from None
