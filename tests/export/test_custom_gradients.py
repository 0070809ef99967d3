import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support.graph_defs import Graph

import tfbridge
from tfbridge import cli
from tfbridge.ir import from_bytes

F = np.float32


def overridden(nodes, tensor, name):
    nodes[-1].attr["_gradient_op_type"].s = name.encode()
    return tensor


def with_stored_gradient(g, x, forward=lambda f: f.op("Round", "x")):
    """As `tf.custom_gradient` is saved. The gradient is `min(dy, 2) * 3x`, and captures `3x`."""
    f = g.function("forward", x=F)
    f.op("Mul", "x", f.constant(3.0), name="thrice")
    f.returns(overridden(f.proto.node_def, f.op("IdentityN", [forward(f), "x"])[0], "Custom-1"))
    backward = g.function("backward", dy=F, unused=F, captured=F)
    clipped = backward.op("Minimum", "dy", backward.constant(2.0))
    backward.returns(backward.op("Mul", clipped, "captured"))
    g.proto.library.registered_gradients.add(
        gradient_func="backward", registered_op_type="Custom-1"
    )
    objects = g.meta_graph.object_graph_def
    objects.nodes.add()
    objects.nodes.add(captured_tensor={"name": "thrice:0", "concrete_function": "forward"})
    saved = objects.concrete_functions["backward"]
    saved.bound_inputs.append(1)
    saved.output_signature.list_value.values.add(none_value={})
    saved.output_signature.list_value.values.add(tensor_spec_value={})
    return g.op("PartitionedCall", [x], f=f, Tout=[F])


def test_a_stored_gradient_is_called_with_its_captures(of_x, x64):
    f = of_x(with_stored_gradient)
    values, slopes = jax.vmap(jax.value_and_grad(lambda x: 5 * f(x)))(F([0.25, 2]))
    assert values.tolist() == [0, 10] and slopes.tolist() == [1.5, 12]


def test_a_stored_gradient_stands_in_for_a_carried_module(of_x):
    module = from_bytes(jax.export.export(jax.jit(jnp.square))(F(0)).mlir_module_serialized)

    def carried(f):
        return f.op("XlaCallModule", ["x"], module=module, version=9, Sout=[()], Tout=[F])

    f = of_x(lambda g, x: with_stored_gradient(g, x, carried))
    assert jax.value_and_grad(f)(F(4)) == (16, 12)


def test_a_gradient_that_the_file_lacks_is_an_error_only_when_differentiated(of_x):
    def build(g, x):
        y = g.op("IdentityN", [g.op("Square", x), x], name="custom")[0]
        return overridden(g.proto.node, y, "CustomGradient-7")

    f = of_x(build)
    assert f(F(3)) == 9
    with pytest.raises(tfbridge.Unsupported, match=r"custom: .* 'CustomGradient-7', but the file"):
        jax.grad(f)(F(3))


def test_an_override_by_identity_goes_straight_through(of_x):
    f = of_x(lambda g, x: overridden(g.proto.node, g.op("Round", x), "Identity"))
    assert jax.value_and_grad(f)(F(2.75)) == (3, 1)


@pytest.mark.parametrize("form", ["SavedModel", "MLIR"])
def test_the_gradient_function_of_a_defun_is_called(tmp_path, form):
    g = Graph()
    square, backward = g.function("square", x=F), g.function("backward", x=F, dy=F)
    square.returns(square.op("Square", "x"))
    backward.returns(backward.op("Sub", "dy", "x"))
    g.proto.library.gradient.add(function_name="square", gradient_func="backward")
    x = g.placeholder("x", F, ())
    g.signature({"x": x}, {"y": g.op("square", x, name="call")})
    path = g.save(tmp_path / "m")
    if form == "MLIR":
        path, flags = tmp_path / "m.mlir", ["-tf-input-arrays=x", "-tf-output-arrays=call"]
        graph = str(g.write(tmp_path / "m.pb"))
        assert cli.main(["translate", "-graphdef-to-mlir", *flags, graph, f"-o={path}"]) == 0
    function, params = tfbridge.load(path).signatures["serving_default"].as_jax()
    assert jax.value_and_grad(lambda x: sum(function(params, x).values()))(F(3)) == (9, -2)


def test_the_gradient_of_a_read_goes_to_the_variable_and_not_to_what_was_written(as_jax):
    g = Graph()
    w, x = g.variable("w", F(5)), g.placeholder("x", F, ())
    read = g.op("ReadVariableOp", w, dtype=F, after=[g.op("AssignVariableOp", w, x)])
    g.signature({"x": x}, {"y": g.op("Square", read)})
    function, params = as_jax(g)
    gradients = jax.grad(lambda params, x: function(params, x=x)["y"], (0, 1))(params, F(3))
    assert gradients == ({"w": 6}, 0)
