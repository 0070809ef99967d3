"""Small pieces of the tfg dialect."""

VERSION = "#tf_type.version<producer = 7, min_consumer = 2>"
I, F, B, C = "tensor<i32>", "tensor<f32>", "tensor<i1>", "!tf_type.control"  # noqa: E741


def graph(nodes):
    """A graph that starts with the node "in", whose outputs are %n, %x and %p."""
    return f"""tfg.graph {VERSION} {{
      %n, %x, %p, %in = Input name("in") : () -> ({I}, {F}, {B})
      {nodes}
    }}
    """


def ref(name):
    return f"#tf_type.func<@{name}, {{}}>"


def unary(name, node="Neg", attributes=""):
    return f"""tfg.func @{name}(%a: {F} {{tfg.name = "a"}}) -> ({F}) attributes {{{attributes}}} {{
      %r, %done = {node}(%a) [%a.ctl] name("inner") : ({F}) -> ({F})
      return(%r) [%done] : {F}
    }}
    """


LOOP_GRAPH = f"""tfg.graph #tf_type.version<producer = 1000, min_consumer = 0> {{
  %y, %c3 = Neg(%w#1) name("y") {{T = f32}} : (tensor<*xf32>) -> (tensor<?xf32>)
  %x, %c0 = Placeholder name("x") {{dtype = f32, shape = #tf_type.shape<2>}} : () -> (tensor<2xf32>)
  %n, %c1 = Placeholder name("n") {{dtype = i32, shape = #tf_type.shape<>}} : () -> (tensor<i32>)
  %w:2, %c2 = While(%n, %x) name("loop") {{T = [i32, f32], cond = {ref("test")}, body = {ref("turn")},
    output_shapes = [], parallel_iterations = 10}} : (tensor<i32>, tensor<2xf32>) -> (tensor<*xi32>, tensor<*xf32>)
}}
tfg.func @test(%n: tensor<*xi32> {{tfg.name = "n"}}, %x: tensor<?xf32> {{tfg.name = "x"}}) -> (tensor<*xi1>) {{
  %zero, %c0 = Const name("zero") {{dtype = i32, value = dense<0> : tensor<i32>}} : () -> (tensor<i32>)
  %go, %c1 = Greater(%n, %zero) name("go") {{T = i32}} : (tensor<*xi32>, tensor<i32>) -> (tensor<*xi1>)
  return(%go) : tensor<*xi1>
}}
tfg.func @turn(%n: tensor<i32> {{tfg.name = "n"}}, %x: tensor<*xf32> {{tfg.name = "x"}}) -> (tensor<*xi32>, tensor<2xf32>) {{
  %one, %c0 = Const name("one") {{dtype = i32, value = dense<1> : tensor<i32>}} : () -> (tensor<i32>)
  %m, %c1 = Sub(%n, %one) name("m") {{T = i32}} : (tensor<i32>, tensor<i32>) -> (tensor<*xi32>)
  %y, %c2 = AddV2(%x, %x) name("y") {{T = f32}} : (tensor<*xf32>, tensor<*xf32>) -> (tensor<2xf32>)
  return(%m, %y) : tensor<*xi32>, tensor<2xf32>
}}"""
"""From "x" and "n" to "y", which is minus x doubled n times. Its types are only compatible."""
