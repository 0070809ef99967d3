"""Short spellings for test programs with control flow."""

import re

from support.mlir import transformed


def expand(text):
    """`<2x?xf32>` after a space or a bracket is a tensor type, and `list<...>` a list's handle."""
    text = re.sub(r"\blist<([^<>]*)>", r"tensor<!tf_type.variant<tensor<\1>>>", text)
    text = re.sub(r"\bvar<([^<>]*)>", r"tensor<!tf_type.resource<tensor<\1>>>", text)
    return re.sub(r"(?<=[ (])<(?!\{)", "tensor<", text)


def run(text, pipeline):
    return transformed(expand(text), pipeline)


def const(name, value, type):
    return f'{name} = "tf.Const"() {{value = dense<{value}> : <{type}>}} : () -> <{type}>'


def loop(operands, types, body, arguments=None, results=None, attributes=""):
    """`%w`: a WhileRegion with an unknown condition, whose body takes `%a0`, `%a1`, ..."""
    arguments = arguments or types
    header = ", ".join(f"%a{number}: {type}" for number, type in enumerate(arguments))
    return f"""
      %w:{len(types)} = "tf.WhileRegion"({operands}) ({{
      ^bb0({header}):
        %go = "tf.Opaque"() : () -> <i1>
        "tf.Yield"(%go) : (<i1>) -> ()
      }}, {{
      ^bb0({header}):
        {body}
      }}) {{is_stateless = false{attributes}}} : ({", ".join(types)}) -> ({", ".join(results or arguments)})
    """


def signature(module, name="main"):
    return str(module.body.symbol(name).attributes["function_type"])


def only(scope, name):
    (op,) = scope.walk(name)
    return op
