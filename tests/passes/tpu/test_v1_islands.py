from support.mlir import assert_rejected, op_names, transformed

T = "tensor<f32>"
TPU = '_xla_compile_device_type = "TPU", _replication_info = "c"'
COARSEN, OUTLINE, INLINE = (
    f"tf-executor-tpu-v1-island-{step}" for step in ("coarsening", "outlining", "inlining")
)


def chain(*nodes):
    lines = "\n".join(
        f'%v{n + 1}, %c{n} = tf_executor.island wraps "tf.{name}"(%v{n}) {{{more}}} : ({T}) -> {T}'
        for n, (name, more) in enumerate(nodes)
    )
    return f"""
    func.func @main(%v0: {T}) -> {T} {{
      %r = tf_executor.graph {{ {lines}
        tf_executor.fetch %v{len(nodes)} : {T} }}
      return %r : {T}
    }}
    func.func private @g(%x: {T}) -> {T} {{ return %x : {T} }}"""


def test_computation_takes_its_edges_and_no_more():
    text = chain(
        ("TPUReplicatedInput", ""), ("Sin", TPU), ("TPUReplicatedOutput", ""), ("Identity", "")
    )
    merged, rest = transformed(text, COARSEN).walk("tf_executor.island")
    assert op_names(merged)[:-1] == ["tf.TPUReplicatedInput", "tf.Sin", "tf.TPUReplicatedOutput"]
    assert rest.body.first.name == "tf.Identity"


def test_cycle_through_the_host_is_refused():
    assert_rejected(chain(("Sin", TPU), ("Abs", ""), ("Cos", TPU)), "uses it and feeds it", COARSEN)


def test_function_used_on_both_sides_is_copied_and_comes_back():
    text = chain(("Apply", "f = @g"), ("Apply", f"f = @g, {TPU}"))
    module = transformed(text, OUTLINE)
    assert module.body.symbol("g")
    assert module.body.symbol("_tpu_v1_compat_outlined").body.symbol("g")
    module = transformed(text, f"{OUTLINE},{INLINE}")
    assert [op.attributes["f"].name for op in module.walk("tf.Apply")] == ["g", "g_0"]
    assert module.body.symbol("g_0")


def test_outlined_functions_outlive_the_pruning_of_their_module():
    module = transformed(chain(("Sin", TPU)), f"{OUTLINE},builtin.module(symbol-dce),{INLINE}")
    assert "tf.Sin" in op_names(module.body.symbol("main"))
