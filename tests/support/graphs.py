"""Writing and reading small executor graphs."""

from tfbridge.dialects import tf_executor

ALIASES = """!t = tensor<f32>
!r = tensor<!tf_type.resource<tensor<f32>>>
!c = !tf_executor.control
"""


def in_graph(nodes, attributes="", name="f"):
    """A function of %x, %y (!t), %v, %w (!r) and %p that is one graph; `@` is `tf_executor.`."""
    return f"""{ALIASES}func.func @{name}(%x: !t, %y: !t, %v: !r, %w: !r, %p: tensor<i1>) {attributes} {{
      tf_executor.graph {{
        {nodes.replace("@", "tf_executor.")}
      }}
      return
    }}"""


def in_island(ops):
    return in_graph(f"%done = @island {{ {ops} }}\n@fetch %done : !c")


def label(node):
    """The names of an island's ops, or that of any other node, without their dialect."""
    ops = node.body.without_terminator if node.name == tf_executor.ISLAND else [node]
    return "+".join(op.name.partition(".")[2] for op in ops)


def nodes(scope):
    return [label(node) for node in next(scope.walk(tf_executor.GRAPH)).body.without_terminator]


def control_edges(scope):
    """Each "earlier>later" of the first graph, in the order of the later nodes."""
    return [
        f"{label(value.op)}>{label(node)}"
        for node in next(scope.walk(tf_executor.GRAPH)).body
        for value in tf_executor.control_inputs(node)
    ]
