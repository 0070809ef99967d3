"""Functions of `tf` ops in a shorthand, which spares tests the repetition of types."""

import re

_OP = re.compile(r"(\w+)\((.*?)\)\s*(\{.*\})?\s*->(.*)")


def _tensor(inner):
    return "tensor<" + re.sub("(string|variant|resource)", r"!tf_type.\1", inner) + ">"


def listing(arguments, body):
    """`listing("x:2xf32", "k = [0] : 1xi32; y = Sum(x, k) -> f32")` returns its last results."""
    types = {name: _tensor(type) for name, type in (a.split(":") for a in arguments.split())}
    parameters = ", ".join(f"%{name}: {type}" for name, type in types.items())
    lines, names = [], []

    def spelled(values):
        return ", ".join(f"%{each}" for each in values), ", ".join(types[each] for each in values)

    for statement in body.split(";"):
        if statement.strip().startswith("return"):
            names = statement.replace(",", " ").split()[1:]
            continue
        targets, _, source = (part.strip() for part in statement.partition("="))
        names = targets.replace(",", " ").split()
        if match := _OP.match(source):
            name, operands, attributes, results = match.groups("")
        else:
            value, _, results = source.rpartition(":")
            name, operands = "Const", ""
            attributes = f"{{value = dense<{value.strip()}> : {_tensor(results.strip())}}}"
        values, inputs = spelled(operands.replace(",", " ").split())
        types.update(zip(names, map(_tensor, results.split()), strict=True))
        defined, outputs = spelled(names)
        call = f'"tf.{name}"({values}) {attributes} : ({inputs}) -> ({outputs})'
        lines.append(f"{defined} = {call}" if names else call)
    returned, outputs = spelled(names)
    lines.append(f"return {returned} : {outputs}" if names else "return")
    return f"func.func @f({parameters}) -> ({outputs}) {{\n" + "\n".join(lines) + "\n}\n"
