"""A GraphDef as a module of one `tfg.graph`, and a `tfg.func` for each function of its library."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from tfbridge.dialects import tfg
from tfbridge.dialects.builtin import new_module
from tfbridge.dialects.tf import types
from tfbridge.dialects.tf.graph_attributes import VersionAttr
from tfbridge.errors import Error
from tfbridge.formats.importing.node_reading import Attributes
from tfbridge.formats.op_signatures import Signatures
from tfbridge.formats.protos import Message
from tfbridge.formats.tfg import signatures as function_defs
from tfbridge.formats.tfg.bodies import Body, GenericBody, blaming
from tfbridge.ir import UNIT, NameLoc, Operation, Region, SymbolRef, TensorType, Type, Value


def import_tfg(graph: Message, declared_ops: Sequence[Message] = ()) -> Operation:
    """`declared_ops` are the OpDefs that a MetaGraph lists, which give custom ops their types."""
    library, versions = graph.library, graph.versions
    _refuse_repeats("functions", [each.signature.name for each in library.function])
    signatures = Signatures(library, declared_ops)
    module, body = new_module(), Body(signatures)
    body.add_nodes(graph.node)
    version = VersionAttr(versions.producer, versions.min_consumer, tuple(versions.bad_consumers))
    module.body.append(Operation(tfg.GRAPH, (), (), {"version": version}, [Region(body.block)]))
    gradients = {each.function_name: SymbolRef(each.gradient_func) for each in library.gradient}
    for proto in library.function:
        with blaming(f"the function '{proto.signature.name}'"):
            function = module.body.append(_function(proto, signatures))
        if gradient := gradients.pop(proto.signature.name, None):
            function.attributes["gradient"] = gradient
    registered = [(g.registered_op_type, g.gradient_func) for g in library.registered_gradients]
    for key, pairs in (
        (tfg.OTHER_GRADIENTS, tuple(gradients.items())),
        (tfg.REGISTERED_GRADIENTS, tuple((op, SymbolRef(name)) for op, name in registered)),
    ):
        if pairs:
            module.attributes[key] = pairs
    return module


def _refuse_repeats(what: str, names: Iterable[str]) -> None:
    for name, count in Counter(names).items():
        if not name or count > 1:
            raise Error(
                f"two {what} are named '{name}'" if name else f"one of the {what} has no name"
            )


def _has_placeholder(values: Mapping[str, Message]) -> bool:
    for value in values.values():
        kind = value.WhichOneof("value")
        callees = [value.func] if kind == "func" else value.list.func if kind == "list" else ()
        if kind == "placeholder" or any(_has_placeholder(each.attr) for each in callees):
            return True
    return False


def _is_generic(function: Message) -> bool:
    arguments = (*function.signature.input_arg, *function.signature.output_arg)
    is_open = any(each.type_attr or each.type_list_attr or each.number_attr for each in arguments)
    return is_open or any(_has_placeholder(node.attr) for node in function.node_def)


def _type_of(argument: Message, generic: bool) -> Type:
    if generic:
        return tfg.opaque_tensor
    if not argument.type:
        raise Error(f"'{argument.name}' has no data type")
    return TensorType(None, types.type_from_enum(argument.type))


def _function(proto: Message, signatures: Signatures) -> Operation:
    signature, generic = proto.signature, _is_generic(proto)
    location = NameLoc(signature.name)
    _refuse_repeats("results", [each.name for each in signature.output_arg])
    _refuse_repeats("control results", signature.control_output)
    attributes = function_defs.read_function(proto) | ({"generic": UNIT} if generic else {})
    body = (GenericBody if generic else Body)(signatures, signature.name)
    for argument in signature.input_arg:
        body.add_argument(argument.name, _type_of(argument, generic))
    body.add_nodes(proto.node_def, proto.ret.values())

    waited = [*signature.control_output]
    waited += sorted(proto.control_ret.keys() - set(waited))
    named: Attributes = {tfg.CONTROL_ATTRIBUTES: tuple({tfg.ARGUMENT_NAME: n} for n in waited)}
    end = body.block.append(tfg.new_op(tfg.RETURN, (), (), named, location=location))
    end.set_operands([*_returned(proto, body, end), *_waited_for(proto, body, waited)])

    arguments = function_defs.read_arguments(proto, generic)
    result_types = [_type_of(each, generic) for each in signature.output_arg]
    described = function_defs.read_results(signature.output_arg, generic)
    results = list(zip(result_types, described, strict=True))
    return tfg.new_function(attributes, Region(body.block), arguments, results, location)


def _returned(proto: Message, body: Body, end: Operation) -> Iterable[Value]:
    names = [each.name for each in proto.signature.output_arg]
    if strays := proto.ret.keys() - set(names):
        raise Error(f"it returns '{min(strays)}', which its signature does not list")
    for name in names:
        with blaming(f"the result '{name}'"):
            if name not in proto.ret:
                raise Error("nothing is returned")
            if len(values := body.data(proto.ret[name], end)) > 1:
                raise Error(f"'{proto.ret[name]}' stands for {len(values)} values")
        yield values[0]


def _waited_for(proto: Message, body: Body, names: Sequence[str]) -> Iterable[Value]:
    for name in names:
        with blaming(f"the control result '{name}'"):
            if name not in proto.control_ret:
                raise Error("no node is given")
            token = body.control(proto.control_ret[name])
        yield token
