"""One small program with a variable, in each of the forms that a pass may be given."""

from support.flow import expand
from tfbridge import ir

_TPU = '_xla_compile_device_type = "TPU", _replication_info = "c"'
_BODY = """
  %v = "tf.VarHandleOp"() {shared_name = "v"} : () -> var<2xf32>
  "tf.AssignVariableOp"(%v, %x) {validate_shape = true} : (var<2xf32>, <2xf32>) -> ()
  %known = "tf.VarIsInitializedOp"(%v) : (var<2xf32>) -> <i1>
  %old = "tf.If"(%p, %x) {then_branch = @add, else_branch = @keep, is_stateless = false}
      : (<i1>, <2xf32>) -> <2xf32>
  %again = "tf.VarHandleOp"() {shared_name = "v"} : () -> var<2xf32>
  %new = "tf.ReadVariableOp"(%again) : (var<2xf32>) -> <2xf32>
  %sum = "tf.AddV2"(%old, %new) : (<2xf32>, <2xf32>) -> <2xf32>
  %y = "tf.SelectV2"(%known, %sum, %x) : (<i1>, <2xf32>, <2xf32>) -> <2xf32>
  return %y : <2xf32>
}
func.func private @add(%x: <2xf32>) -> <2xf32> {
  %v = "tf.VarHandleOp"() {shared_name = "v"} : () -> var<2xf32>
  %old = "tf.ReadVariableOp"(%v) : (var<2xf32>) -> <2xf32>
  "tf.AssignAddVariableOp"(%v, %x) : (var<2xf32>, <2xf32>) -> ()
  return %old : <2xf32>
}
func.func private @keep(%x: <2xf32>) -> <2xf32> {
  %y = "tf.Neg"(%x) : (<2xf32>) -> <2xf32>
  return %y : <2xf32>
}"""
_PLAIN = "func.func @main(%x: <2xf32>, %p: <i1>) -> <2xf32> {" + _BODY
_SAVED_MODEL = f"""module attributes {{tf_saved_model.semantics}} {{
func.func @main(%x: <2xf32> {{tf_saved_model.index_path = [0]}}, %p: <i1> {{tf_saved_model.index_path = [1]}})
    -> (<2xf32> {{tf_saved_model.index_path = [0]}}) attributes {{tf_saved_model.exported_names = ["main"]}} {{
{_BODY} }}"""
_TPU_ISLAND = f"""func.func @main(%x: <2xf32>) -> <2xf32> {{
  %r = tf_executor.graph {{
    %v, %made = tf_executor.island wraps "tf.VarHandleOp"() {{shared_name = "v"}} : () -> var<2xf32>
    %set = tf_executor.island wraps "tf.AssignVariableOp"(%v, %x) : (var<2xf32>, <2xf32>) -> ()
    %added = tf_executor.island(%set) wraps "tf.AssignAddVariableOp"(%v, %x) {{{_TPU}}} : (var<2xf32>, <2xf32>) -> ()
    %y, %read = tf_executor.island(%added) wraps "tf.ReadVariableOp"(%v) : (var<2xf32>) -> <2xf32>
    tf_executor.fetch %y : <2xf32>
  }}
  return %r : <2xf32>
}}"""
_REGIONS = "tf-functional-control-flow-to-regions,inline{default-pipeline=}"
_GRAPH = "tf-functional-to-executor-conversion"
FORMS = {
    "functions": (_PLAIN, ""),
    "regions": (_PLAIN, _REGIONS),
    "one-island": (_PLAIN, _GRAPH),
    "islands": (_PLAIN, f"{_GRAPH},tf-executor-break-up-islands"),
    "cf": (_PLAIN, "tf-functional-control-flow-to-cfg,inline{default-pipeline=}"),
    "scf": (_PLAIN, f"{_REGIONS},convert-tf-control-flow-to-scf"),
    "launches": (_PLAIN, "tf-simple-device-assignment,tf-device-attribute-to-launch"),
    "saved-model": (_SAVED_MODEL, ""),
    "tpu-island": (_TPU_ISLAND, ""),
}
"""By name: a text, and the passes that bring it into the form."""


def in_form(name):
    text, passes = FORMS[name]
    module = ir.parse_module(expand(text))
    ir.run_pipeline(module, passes)
    return module
