"""Import by signatures, which works for the SavedModels of every release."""

from collections.abc import Mapping, Sequence

from tfbridge.dialects import func, tf, tf_saved_model
from tfbridge.dialects.tf.names import ENTRY_FUNCTION
from tfbridge.dialects.tf_saved_model import EXPORTED_NAMES, INDEX_PATH, INITIALIZER_TYPE
from tfbridge.errors import Unsupported
from tfbridge.formats.importing.node_ops import printable_constant
from tfbridge.formats.importing.topology import Edge, parse_edge
from tfbridge.formats.importing.whole_graph import name_interface
from tfbridge.formats.resources import name_of
from tfbridge.formats.saved_model import symbols
from tfbridge.formats.stored_model import StoredModel, StoredSignature, StoredVariable
from tfbridge.ir import UNIT, Builder, DenseElements, Operation, SymbolRef, symbol_name


def import_signatures(model: StoredModel, exported_names: Sequence[str] = ()) -> Operation:
    """One exported function for each signature, or for each that is named.

    Resource variables become global tensors. Reference variables stay ops, and an initializer
    assigns their values.
    """
    if not model.signatures:
        raise Unsupported(
            f"{model.path} has no signatures; import it as a graph, with feeds and fetches"
        )
    symbols.check_exported_names(exported_names, model.signatures)
    return _SignatureImporter(model).run(list(dict.fromkeys(exported_names or model.signatures)))


class _SignatureImporter:
    """Builds the module for the signatures of a SavedModel."""

    def __init__(self, model: StoredModel) -> None:
        self._model = model
        self._importer = symbols.start_module(model)
        self._assets = {parse_edge(tensor): path for tensor, path in model.assets.items()}
        self._symbols: dict[str | Edge, Operation] = {}
        self._references: dict[str, StoredVariable] = {}

    def run(self, names: Sequence[str]) -> Operation:
        for name in names:
            self._export(name, self._model.signatures[name])
        initializers = []
        if self._model.initializers:
            setup = StoredSignature({}, {}, self._model.initializers)
            name = f"__tf_saved_model_session_initializer_{setup.targets[0]}"
            initializers.append(self._export(name, setup))
            initializers[0].attributes[INITIALIZER_TYPE] = tf_saved_model.INIT_OP
        if self._references:
            initializers.insert(0, self._assign_references())
        listed = {"initializers": tuple(SymbolRef(symbol_name(each)) for each in initializers)}
        self._importer.module.body.append(
            Operation(tf_saved_model.SESSION_INITIALIZER, attributes=listed)
        )
        return symbols.finish_module(self._importer)

    def _export(self, name: str, signature: StoredSignature) -> Operation:
        feeds = [(parse_edge(each.tensor), each.type) for each in signature.inputs.values()]
        fetches = [each.tensor for each in signature.outputs.values()]
        fed = {edge for edge, _ in feeds}
        bound = self._bound(fed, [*fetches, *signature.targets])
        feeds += [(edge, tf_saved_model.bound_input_type(op)) for edge, op in bound.items()]
        symbol = self._importer.names.take(name, "_")
        function = self._model.session.add_entry(
            self._importer, symbol, feeds, fetches, signature.targets
        )
        self._importer.refuse_unknown_ops()
        function.attributes[EXPORTED_NAMES] = (name,)
        name_interface(function, [":".join(edge) for edge, _ in feeds], fetches, signature.targets)
        paths = [{INDEX_PATH: (key,)} for key in signature.inputs]
        func.set_argument_attributes(function, [*paths, *map(symbols.binding, bound.values())])
        func.set_result_attributes(function, [{INDEX_PATH: (key,)} for key in signature.outputs])
        _merge_repeated_bindings(function, len(paths), list(bound.values()))
        return function

    def _bound(self, fed: set[Edge], outputs: Sequence[str]) -> Mapping[Edge, Operation]:
        """The assets and stored variables that the outputs need, each with its symbol."""
        roots = [edge[0] for edge in map(parse_edge, outputs) if edge not in fed]
        bound: dict[Edge, Operation] = {}
        for name, node in sorted(self._model.session.nodes.reach(roots, fed).items()):
            if (edge := (name, "0")) in fed:
                continue
            if edge in self._assets:
                bound[edge] = self._asset(edge)
            elif self._model.saver and name_of(node.proto) in self._model.saver.computed:
                raise Unsupported(
                    f"the model's saver computes the value of '{name}'; run `tfbridge export` on "
                    "the model, which stores plain values, and import the result"
                )
            elif (variable := self._model.variables.get(name_of(node.proto))) and variable.saved:
                if node.op == "VarHandleOp":
                    bound[edge] = self._global_tensor(variable)
                elif node.op in ("Variable", "VariableV2"):
                    self._references[variable.name] = variable
        return bound

    def _asset(self, edge: Edge) -> Operation:
        if edge not in self._symbols:
            path = self._assets[edge].relative_to(self._model.folder)
            name = f"__tf_saved_model_asset{list(self._assets).index(edge)}_{path.name}"
            self._symbols[edge] = symbols.add_symbol(
                self._importer, tf_saved_model.ASSET, name, filename=path.as_posix()
            )
        return self._symbols[edge]

    def _global_tensor(self, variable: StoredVariable) -> Operation:
        if variable.name not in self._symbols:
            self._symbols[variable.name] = symbols.add_symbol(
                self._importer,
                tf_saved_model.GLOBAL_TENSOR,
                variable.name,
                is_mutable=UNIT,
                type=variable.type,
                value=_value_of(variable),
            )
        return self._symbols[variable.name]

    def _assign_references(self) -> Operation:
        name = self._importer.names.take("__tf_saved_model_restore", "_")
        function = self._importer.module.body.append(func.new_function(name, ()))
        function.attributes |= {
            EXPORTED_NAMES: (name,),
            INITIALIZER_TYPE: tf_saved_model.RESTORE_OP,
        }
        b = Builder.at_end(function.body)
        for variable in self._references.values():
            type = variable.type.with_element(tf.RefType(variable.type.element))
            shape, value = tf.ShapeAttr(type.shape), _value_of(variable)
            reference = b.value("tf.VariableV2", (), type, shape=shape, shared_name=variable.name)
            constant = b.value("tf.Const", (), value.type, value=printable_constant(value))
            b.value("tf.Assign", (reference, constant), type, validate_shape=False)
        b.create(func.RETURN)
        return function


def _value_of(variable: StoredVariable) -> DenseElements:
    array = variable.read()
    assert array is not None
    return DenseElements(array, variable.type.with_shape(array.shape))


def _merge_repeated_bindings(function: Operation, start: int, bound: Sequence[Operation]) -> None:
    """Several nodes may be handles to one variable, but a function binds it only once."""
    arguments = function.body.arguments[start:]
    first = dict(reversed(list(zip(bound, arguments, strict=True))))
    repeats = [a for symbol, a in zip(bound, arguments, strict=True) if a is not first[symbol]]
    for argument in repeats:
        argument.replace_uses(first[bound[argument.index - start]])
    if repeats:
        func.erase_arguments(function, [argument.index for argument in repeats])
        del function.attributes[ENTRY_FUNCTION]
