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
