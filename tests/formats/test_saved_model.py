import numpy as np
import pytest
from support.graph_defs import Graph, linear_model

from tfbridge import Error, ir
from tfbridge.dialects import func, tf, tf_saved_model
from tfbridge.formats import protos
from tfbridge.formats.saved_model import import_object_graph, import_signatures
from tfbridge.formats.stored_model import open_model


def imported(importer, g, folder, *names):
    module = importer(open_model(g.save(folder)), names)
    ir.verify(module)
    return module


def bound_values(function):
    return [
        op.attributes["value"].array.tolist()
        for op in tf_saved_model.bound_inputs(function).values()
    ]


def test_signatures_bind_their_variables(tmp_path):
    g = linear_model()
    g.signature({}, {"one": g.constant(1)}, name="other")
    module = imported(import_signatures, g, tmp_path, "serving_default")
    ((name, function),) = tf_saved_model.exported_functions(module).items()
    assert name == "serving_default"
    assert func.argument_attributes(function)[0] == {tf_saved_model.INDEX_PATH: ("x",)}
    assert bound_values(function) == [[10, 20], [[1, 2], [3, 4]]]
    with pytest.raises(Error, match="did you mean 'other'"):
        imported(import_signatures, g, tmp_path, "othre")


def test_two_handles_to_one_variable_are_bound_once(tmp_path):
    g = Graph()
    handles = [
        g.variable("v", np.int32(3)),
        g.op("VarHandleOp", dtype=np.int32, shape=(), shared_name="v"),
    ]
    g.signature(
        {}, {"y": g.op("AddV2", *(g.op("ReadVariableOp", h, dtype=np.int32) for h in handles))}
    )
    module = imported(import_signatures, g, tmp_path)
    assert bound_values(tf_saved_model.exported_functions(module)["serving_default"]) == [3]


def test_initializers_set_reference_variables_and_take_assets(tmp_path):
    g = Graph()
    g.signature({}, {"y": g.op("Neg", g.variable("v", np.int32(3), ref=True))})
    g.initializer(g.op("ReadFile", g.asset("a.txt", b"")))
    restore, setup = tf_saved_model.initializers(imported(import_signatures, g, tmp_path))
    assert tf.constant_array(next(restore.walk("tf.Assign")).operands[1]) == 3
    assert tf_saved_model.bound_inputs(setup)[0].attributes["filename"] == "assets/a.txt"


OBJECTS = """
nodes { children { node_id: 1 local_name: 'scale' } children { node_id: 2 local_name: 'inner' }
        children { node_id: 4 local_name: 'untraced' } }
nodes { function { concrete_functions: 'traced' } }
nodes { children { node_id: 3 local_name: 'v' } children { node_id: 0 local_name: 'parent' } }
nodes { variable { dtype: DT_FLOAT shape {} } }
nodes { function {} }
nodes { constant { operation: 'offset' } }
concrete_functions { key: 'traced' value {
  bound_inputs: [3, 5]
  canonicalized_input_signature { tuple_value {
    values { tuple_value { values { list_value { values { tensor_spec_value { dtype: DT_FLOAT shape {} } } } } } }
    values { dict_value {} } } }
  output_signature { dict_value { fields { key: 'y' value { tensor_spec_value { dtype: DT_FLOAT } } } } } } }
"""


def object_model():
    g = Graph()
    g.constant(0.5, name="offset")
    f = g.function("traced", x=np.float32, v=tf.resource, c=np.float32)
    f.returns(f.op("AddV2", f.op("Mul", "x", f.op("ReadVariableOp", "v", dtype=np.float32)), "c"))
    g.meta_graph.object_graph_def.CopyFrom(protos.parse_text("SavedObjectGraph", OBJECTS, "test"))
    stored = {"attributes": [{"name": "VARIABLE_VALUE", "checkpoint_key": "key"}]}
    objects = protos.TrackableObjectGraph(nodes=[{}, {}, {}, stored]).SerializeToString()
    g.checkpoint = {"key": np.float32(2), "_CHECKPOINTABLE_OBJECT_GRAPH": np.array(objects, object)}
    return g


def test_objects_are_exported_by_their_paths(tmp_path):
    module = imported(import_object_graph, object_model(), tmp_path)
    ((name, function),) = tf_saved_model.exported_functions(module).items()
    assert (name, bound_values(function)) == ("scale", [2, 0.5])
    assert func.argument_attributes(function)[0] == {tf_saved_model.INDEX_PATH: (0, 0)}
    assert func.result_attributes(function) == ({tf_saved_model.INDEX_PATH: ("y",)},)
    globals = tf_saved_model.global_tensors(module)
    assert [
        (tf_saved_model.exported_names(op), tf_saved_model.is_mutable(op)) for op in globals
    ] == [(("inner.v",), True), ((), False)]


def test_a_named_function_must_have_one_trace(tmp_path):
    with pytest.raises(Error, match="'untraced' has 0 traces"):
        imported(import_object_graph, object_model(), tmp_path, "untraced")
