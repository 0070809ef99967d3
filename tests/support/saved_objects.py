"""Object graphs, built without TensorFlow. A nest of `Spec`s and Python values is a signature."""

from typing import NamedTuple

import numpy as np

from support.graph_defs import Graph, element
from tfbridge.dialects.tf import types
from tfbridge.formats import protos, tensors
from tfbridge.formats.variables import OBJECT_GRAPH_KEY

TEXT = np.dtype(object)


class Spec(NamedTuple):
    shape: tuple = (None,)
    dtype: object = np.float32
    kind: str = ""
    """Or "ragged", with one ragged dimension, or "sparse"."""


def _enum(dtype):
    return types.enum_from_type(element(dtype))


def encode(proto, value):
    if isinstance(value, Spec) and value.kind:
        spec = proto.type_spec_value
        spec.type_spec_class = f"{value.kind.upper()}_TENSOR_SPEC"
        state = spec.type_state.tuple_value.values
        tensors.write_shape(state.add().tensor_shape_value, value.shape)
        state.add(tensor_dtype_value=_enum(value.dtype))
        if value.kind == "ragged":
            state.add(int64_value=1)
            state.add(tensor_dtype_value=_enum(np.int64))
    elif isinstance(value, Spec):
        proto.tensor_spec_value.dtype = _enum(value.dtype)
        tensors.write_shape(proto.tensor_spec_value.shape, value.shape)
    elif isinstance(value, (list, tuple)):
        listed = proto.list_value if isinstance(value, list) else proto.tuple_value
        listed.SetInParent()
        for each in value:
            encode(listed.values.add(), each)
    elif isinstance(value, dict):
        proto.dict_value.SetInParent()
        for key, each in value.items():
            encode(proto.dict_value.fields[key], each)
    elif value is None:
        proto.none_value.SetInParent()
    else:
        field = {bool: "bool", int: "int64", float: "float64", str: "string"}[type(value)]
        setattr(proto, f"{field}_value", value)


class ObjectModel(Graph):
    """Objects are their numbers. The root is 0."""

    def __init__(self):
        super().__init__()
        self.objects = self.meta_graph.object_graph_def
        self.objects.nodes.add(user_object={"identifier": "_generic_user_object"})
        self._keys = {}

    def add(self, parent, name, **kind):
        self.objects.nodes.add(**kind or {"user_object": {"identifier": "_generic_user_object"}})
        self.link(parent, name, len(self.objects.nodes) - 1)
        return len(self.objects.nodes) - 1

    def link(self, parent, name, child):
        self.objects.nodes[parent].children.add(local_name=name, node_id=child)

    def add_variable(self, parent, name, value, *, trainable):
        """All have one name as objects, and another in the graph, as TensorFlow saves them."""
        number = self.add(parent, name, variable={"name": "Variable", "trainable": trainable})
        self._keys[number] = f"{name}/.ATTRIBUTES/VARIABLE_VALUE"
        self.variable(f"Variable_{len(self._keys)}", np.float32(value), key=self._keys[number])
        return number

    def add_function(self, parent, name, parameters, *traces, defaults=()):
        """A trace is a library function, its arguments, its result and its captured objects."""
        number = self.add(parent, name, function={})
        saved = self.objects.nodes[number].function
        fields = saved.function_spec.fullargspec.named_tuple_value.values
        encode(fields.add(key="args").value, ["self", *parameters])
        encode(fields.add(key="defaults").value, defaults)
        for function, arguments, result, bound in traces:
            saved.concrete_functions.append(function.name)
            trace = self.objects.concrete_functions[function.name]
            trace.bound_inputs.extend(bound)
            encode(trace.canonicalized_input_signature, (tuple(arguments), {}))
            encode(trace.output_signature, result)

    def save(self, folder, filename="saved_model.pb"):
        stored = protos.TrackableObjectGraph()
        for number, node in enumerate(self.objects.nodes):
            keys = [{"checkpoint_key": self._keys[number]}] if number in self._keys else []
            stored.nodes.add(children=node.children, attributes=keys)
        self.checkpoint[OBJECT_GRAPH_KEY] = np.array(stored.SerializeToString(), object)
        return super().save(folder, filename)


def reusable():
    """`__call__(x, training=False)` is x * inner.scale + shift. In training, shift goes up by 1."""
    g, f32, handle = ObjectModel(), np.float32, types.resource
    inner = g.add(0, "inner")
    scale = g.add_variable(inner, "scale", [2, 3], trainable=True)
    shift = g.add_variable(0, "shift", 1, trainable=False)
    layers = g.add(0, "layers", user_object={"identifier": "trackable_list_wrapper"})
    g.link(layers, "1", inner)
    g.link(inner, "parent", 0)

    def affine(training):
        f = g.function(f"call_{training}", x=f32, scale=handle, shift=handle)
        steps = [f.op("AssignAddVariableOp", "shift", f.constant(1.0))] if training else []
        w, b = (f.op("ReadVariableOp", v, dtype=f32, after=steps) for v in ("scale", "shift"))
        f.returns(f.op("AddV2", f.op("Mul", "x", w), b), after=steps)
        return f, [Spec((None, 2)), training], Spec((None, 2)), [scale, shift]

    g.add_function(0, "__call__", ["x", "training"], affine(True), affine(False), defaults=(False,))

    def negation(dtype):
        f = g.function(f"negate_{np.dtype(dtype).name}", x=dtype)
        return f.returns(f.op("Neg", "x")), [Spec(dtype=dtype)], Spec(dtype=dtype), []

    g.add_function(inner, "negate", ["x"], *map(negation, (np.int32, np.float16, f32)))

    f = g.function("nested", a=f32, b=f32, text=TEXT)
    f.returns(f.op("StringUpper", "text"), f.op("Sub", "a", "b"))
    parts, text = {"a": Spec(), "b": [Spec(), Spec((), TEXT)]}, Spec((), TEXT)
    g.add_function(0, "nested", ["parts"], (f, [parts], {"sub": Spec(), "rest": (text, None)}, []))

    f, rows = g.function("ragged", values=f32, splits=np.int64), Spec((None, None), kind="ragged")
    f.returns(f.op("Neg", "values"), "splits")
    g.add_function(0, "ragged", ["rows"], (f, [rows], rows, []))

    f = g.function("sparse", indices=np.int64, values=f32, shape=np.int64)
    f.returns(f.op("SparseToDense", "indices", "shape", "values", f.constant(0.0)))
    g.add_function(0, "sparse", ["x"], (f, [Spec((None, 2), kind="sparse")], Spec((None, 2)), []))
    g.add_function(0, "never", ["x"])
    return g
