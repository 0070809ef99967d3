"""Lowering of a lifted function, so that it can be exported as a graph."""

from collections.abc import Mapping

from tfbridge.dialects import tfg
from tfbridge.dialects.func.signatures import argument_attributes
from tfbridge.dialects.tf.graph_attributes import VersionAttr
from tfbridge.ir import Operation, Value, module_pass


@module_pass("tfg-lower-func-to-graph")
def lower_func_to_graph(module: Operation) -> None:
    """Undoes tfg-lift-graph-to-func: the nodes that were fed take the place of the arguments."""
    if (function := tfg.find_function(module, tfg.LIFTED_GRAPH)) is None:
        return
    if not isinstance(version := function.attributes.get(tfg.LIFTED_VERSION), VersionAttr):
        raise function.error(f"needs the version of its graph in {tfg.LIFTED_VERSION}")
    body = function.body
    nodes = tfg.nodes_by_name(body)
    sources = [_source(function, nodes, number) for number in range(len(body.arguments) // 2)]
    body.terminator.erase()
    for argument, source in zip(body.arguments, [v for s in sources for v in s], strict=True):
        argument.replace_uses(source)
    body.set_arguments([])
    regions = [function.regions[0].take()]
    graph = Operation(tfg.GRAPH, (), (), {"version": version}, regions, location=function.location)
    function.block.insert(graph, function)
    function.erase()


def _source(
    function: Operation, nodes: Mapping[str, Operation], number: int
) -> tuple[Value, Value]:
    """The output that an argument stands for, and its control."""
    match argument_attributes(function)[2 * number].get(tfg.LIFTED_VALUE):
        case (str(name), int(output)):
            results = nodes[name].results if name in nodes else ()
            if not 0 <= output < len(results) - 1:
                raise function.error(
                    f"takes argument {number} from output {int(output)} of the node '{name}', "
                    f"but has no such {'output' if results else 'node'}"
                )
            return results[output], results[-1]
    raise function.error(
        f"does not say which node argument {number} stands for",
        f'give it {tfg.LIFTED_VALUE} = ["node", 0 : index]',
    )
