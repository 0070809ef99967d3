"""Building GraphDefs, SavedModels and checkpoints without TensorFlow.

    g = Graph()
    x = g.placeholder("x", np.float32, (None, 2))
    w = g.variable("w", np.ones((2, 3), np.float32))
    y = g.op("MatMul", x, g.op("ReadVariableOp", w, dtype=np.float32), name="y")
    g.signature({"x": x}, {"y": y})
    g.save(tmp_path)

Tensors are their names. Attributes that the inputs imply, such as `T` and `N`, are filled in.
"""

from collections import defaultdict
from pathlib import Path

import numpy as np

from tfbridge import ir
from tfbridge.dialects import tf
from tfbridge.dialects.tf import types
from tfbridge.formats import protos, tensors
from tfbridge.formats.attr_values import write_attribute
from tfbridge.formats.checkpoint import record_of, write_checkpoint
from tfbridge.formats.names import UniqueNames
from tfbridge.formats.op_signatures import elements_of, read_op_def


def element(dtype):
    return dtype if isinstance(dtype, ir.Type) else types.element_of(np.dtype(dtype))


def _attribute(value, kind):
    if kind.startswith("list("):
        return tuple(_attribute(each, kind[5:-1]) for each in value)
    if isinstance(value, Function):
        return ir.SymbolRef(value.name)
    if kind == "tensor":
        return ir.DenseElements(value, types.type_of(value))
    convert = {"type": element, "shape": tf.ShapeAttr, "float": float}.get(kind)
    return convert(value) if convert else value


class _Nodes:
    def __init__(self, nodes, library):
        self._nodes, self._library = nodes, library
        self._names = UniqueNames()
        self.elements = {}

    def op(self, op_type, *inputs, name=None, after=(), device="", **attributes):
        """A list stands for a list input. Returns a tensor, a list of them, or the node's name."""
        name = self._names.take(name or op_type, "_")
        library = {f.signature.name: f.signature for f in self._library.function}
        known = read_op_def(library[op_type]) if op_type in library else tf.op_def(op_type)
        kinds = {key: each.kind for key, each in known.attrs.items()} if known else {}
        stated = {key: _attribute(value, kinds.get(key, "")) for key, value in attributes.items()}
        stated = (self._implied(known, inputs) if known else {}) | stated
        flat = [t for entry in inputs for t in ([entry] if isinstance(entry, str) else entry)]
        controls = [f"^{each.partition(':')[0]}" for each in after]
        node = self._nodes.add(name=name, op=op_type, input=flat + controls, device=device)
        for key, value in stated.items():
            write_attribute(node.attr[key], value)
        if not known:
            return self._tensor(name, "output", 0, 0)
        complete = {key: each.default for key, each in known.attrs.items()} | stated
        made = []
        for output in known.outputs:
            for index, each in enumerate(elements_of(output, complete)):
                made.append(self._tensor(name, output.name, index, len(made)))
                self.elements[made[-1]] = types.without_ref(each)
        return name if not made else made[0] if len(made) == 1 else made

    def _implied(self, definition, inputs):
        implied = {}
        for argument, entry in zip(definition.inputs, inputs, strict=False):
            listed = [entry] if isinstance(entry, str) else entry
            known = tuple(self.elements[each] for each in listed if each in self.elements)
            implied[argument.number_attr] = len(listed)
            if argument.is_list and not argument.number_attr:
                implied[argument.type_attr] = known
            elif known:
                implied.setdefault(argument.type_attr, known[0])
        implied.pop("", None)
        return implied

    def constant(self, values, dtype=None, name=None, after=()):
        """Python's own numbers are 32 bits wide, as in TensorFlow."""
        array = np.asarray(values, dtype)
        if dtype is None and not isinstance(values, (np.ndarray, np.generic)):
            array = array.astype(
                {"f": np.float32, "i": np.int32}.get(array.dtype.kind, array.dtype)
            )
        if array.dtype.kind in "SU":
            array = np.char.encode(array.astype(str)).astype(object)
        return self.op("Const", name=name, after=after, value=array, dtype=array.dtype)


class Function(_Nodes):
    """Pass it as an attribute, or its `name` as an op type."""

    def __init__(self, library, name, arguments):
        self.name, self.proto = name, library.function.add(signature={"name": name})
        super().__init__(self.proto.node_def, library)
        self.arguments = [self._names.take(each) for each in arguments]
        for argument, dtype in arguments.items():
            self.elements[argument] = element(dtype)
            self.proto.signature.input_arg.add(name=argument, type=self._enum(argument))

    def _enum(self, tensor):
        return types.enum_from_type(self.elements[tensor])

    def _tensor(self, node, output, index, number):
        return f"{node}:{output}:{index}"

    def returns(self, *results, after=()):
        for number, tensor in enumerate(results):
            self.proto.signature.output_arg.add(name=f"result{number}", type=self._enum(tensor))
            self.proto.ret[f"result{number}"] = tensor
        for node in (each.partition(":")[0] for each in after):
            self.proto.signature.control_output.append(node)
            self.proto.control_ret[node] = node
        return self


class Graph(_Nodes):
    def __init__(self):
        self.meta_graph = protos.MetaGraphDef(meta_info_def={"tags": ["serve"]})
        self.proto = self.meta_graph.graph_def
        self.proto.versions.producer = 2000
        super().__init__(self.proto.node, self.proto.library)
        self.checkpoint = {}
        self._shapes = defaultdict(lambda: None)
        self._assets = {}

    def _tensor(self, node, output, index, number):
        return f"{node}:{number}"

    def function(self, name, /, **arguments):
        """`arguments` are names with their dtypes."""
        return Function(self.proto.library, name, arguments)

    def placeholder(self, name, dtype=np.float32, shape=None):
        tensor = self.op("Placeholder", name=name, dtype=dtype, shape=shape)
        self._shapes[tensor] = shape
        return tensor

    def variable(self, name, value, *, key=None, ref=False):
        """Returns the handle, or the reference. The saver restores it from `key`."""
        value, key = np.asarray(value), key or name
        op_type = "VariableV2" if ref else "VarHandleOp"
        handle = self.op(op_type, name=name, dtype=value.dtype, shape=value.shape, shared_name=name)
        self.checkpoint[key] = value
        self.restore(handle, key, value.dtype, ref=ref)
        return handle

    def restore(self, handle, key, dtype, *, slice_spec="", ref=False):
        """Adds a variable to the saver."""
        if not self.meta_graph.saver_def.restore_op_name:
            self.meta_graph.saver_def.restore_op_name = self.op("NoOp", name="save/restore_all")
            self._restore_all = self.proto.node[-1]
        inputs = [self.constant(each, name="save/Const") for each in ("", [key], [slice_spec])]
        value = self.op("RestoreV2", *inputs, name="save/RestoreV2", dtypes=[dtype])
        assign = self.op("Assign" if ref else "AssignVariableOp", handle, value, name="save/Assign")
        self._restore_all.input.append(f"^{assign.partition(':')[0]}")

    def asset(self, filename, contents):
        """Returns the tensor that holds the file's path."""
        tensor = self.constant(filename, name="asset")
        self.meta_graph.asset_file_def.add(filename=filename, tensor_info={"name": tensor})
        self._assets[filename] = contents
        return tensor

    def initializer(self, *nodes):
        init = self.op("NoOp", name="init", after=nodes)
        key = "__saved_model_init_op"
        self.meta_graph.signature_def[key].outputs[key].name = init

    def signature(self, inputs, outputs, name="serving_default"):
        signature = self.meta_graph.signature_def[name]
        for infos, named in ((signature.inputs, inputs), (signature.outputs, outputs)):
            for key, tensor in named.items():
                infos[key].name = tensor
                infos[key].dtype = types.enum_from_type(self.elements[tensor])
                tensors.write_shape(infos[key].tensor_shape, self._shapes[tensor])
        return signature

    def write(self, path):
        """As a GraphDef: text if the suffix is .pbtxt."""
        return write_message(path, self.proto)

    def write_checkpoint(self, prefix):
        write_checkpoint(prefix, [(key, record_of(a)) for key, a in self.checkpoint.items()])

    def save(self, folder, filename="saved_model.pb"):
        """As a SavedModel."""
        folder = Path(folder)
        (folder / "variables").mkdir(parents=True, exist_ok=True)
        saved = protos.SavedModel(saved_model_schema_version=1, meta_graphs=[self.meta_graph])
        write_message(folder / filename, saved)
        if self.checkpoint:
            self.write_checkpoint(folder / "variables" / "variables")
        for name, contents in self._assets.items():
            (folder / "assets").mkdir(exist_ok=True)
            (folder / "assets" / name).write_bytes(contents)
        return folder


def write_message(path, message):
    is_text = path.suffix == ".pbtxt"
    path.write_bytes(protos.to_text(message).encode() if is_text else message.SerializeToString())
    return path


def linear_model():
    """y = x @ w + b, where w = [[1, 2], [3, 4]] and b = [10, 20] are variables."""
    g = Graph()
    x = g.placeholder("x", np.float32, (None, 2))
    w, b = (
        g.op("ReadVariableOp", g.variable(name, np.float32(value), key=f"model/{name}"), dtype="f")
        for name, value in (("w", [[1, 2], [3, 4]]), ("b", [10, 20]))
    )
    g.signature({"x": x}, {"y": g.op("AddV2", g.op("MatMul", x, w), b, name="y")})
    return g
