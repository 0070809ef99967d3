"""Writes the tables of `tf` ops from the installed wheels of TensorFlow and TensorFlow Text.

It takes names, arguments, attributes and defaults from the op registry, and properties and traits
from the declarations of the MLIR dialect among the wheel's headers. It takes no prose.
"""

import importlib
import json
import re
import typing
from pathlib import Path

import tensorflow as tf
from tensorflow.core.framework import op_def_pb2
from tensorflow.python.client import pywrap_tf_session
from tensorflow.python.framework import tensor_util, test_ops

from tfbridge.dialects.tf.attributes import ShapeAttr
from tfbridge.dialects.tf.types import type_from_enum
from tfbridge.ir import DenseElements, TensorType, from_bytes, spell_attribute

TABLES = Path(__file__).parent.parent / "src/tfbridge/dialects/tf"
HEADERS = Path(tf.sysconfig.get_include(), "tensorflow/compiler/mlir/tensorflow/ir")
TRAITS = """
    AlwaysSpeculatableImplTrait AttrSizedOperandSegments AttrSizedResultSegments CannotDuplicate
    CwiseBinary CwiseUnary IsCommutative IsIdempotent IsInvolution IsTerminator LayoutAgnostic
    MemoryEffectOpInterface NoConstantFold OpAsmOpInterface OperandsSameAsResultsTypeOrRef
    ResultsBroadcastableShape SameOperandsAndResultElementType
    SameOperandsAndResultElementTypeResolveRef SameOperandsAndResultShape
    SameOperandsAndResultTypeResolveRef UniqueResourceAllocation
""".split()  # noqa: SIM905
SHORT_TRAITS = {
    "AlwaysSpeculatableImplTrait": "Pure",
    "MemoryEffectOpInterface": "DeclaresEffects",
    "OpAsmOpInterface": "NamesResults",
}
FIELDS = {"string": "s", "int": "i", "float": "f", "bool": "b"}


def convert_item(kind, item):
    if kind == "string":
        return from_bytes(item)
    if kind == "type":
        return type_from_enum(item) if item else None
    if kind == "shape":
        shape = tf.TensorShape(item)
        return ShapeAttr(None if shape.rank is None else tuple(shape.as_list()))
    if kind == "tensor":
        array = tensor_util.MakeNdarray(item)
        return DenseElements(array, TensorType(array.shape, type_from_enum(item.dtype)))
    return None if kind == "func" else item


def convert(kind, value):
    if listed := re.fullmatch(r"list\((\w+)\)", kind):
        items = getattr(value.list, FIELDS.get(listed[1], listed[1]))
        return tuple(convert_item(listed[1], item) for item in items)
    return convert_item(kind, getattr(value, FIELDS.get(kind, kind)))


def describe_argument(argument):
    count = f"{argument.number_attr}*" if argument.number_attr else ""
    element = argument.type_attr or argument.type_list_attr or type_from_enum(argument.type)
    return f"{argument.name}:{count}{'&' * argument.is_ref}{element}"


def describe_attribute(attribute):
    entry = {"kind": attribute.type}
    if attribute.HasField("default_value"):
        default = convert(attribute.type, attribute.default_value)
        entry["default"] = None if default is None else spell_attribute(default)
    if attribute.HasField("allowed_values"):
        kind = "list(string)" if "string" in attribute.type else "list(type)"
        entry["allowed"] = spell_attribute(convert(kind, attribute.allowed_values))
    if attribute.has_minimum:
        entry["minimum"] = attribute.minimum
    return entry


def registry_rows():
    buffer = pywrap_tf_session.TF_GetBuffer(pywrap_tf_session.TF_GetAllOpList())
    for op in op_def_pb2.OpList.FromString(buffer).op:
        wrapper = getattr(test_ops, op.name.replace(">", "_"), None)  # `Any` there is typing's.
        is_test_op = wrapper not in (None, typing.Any) or op.name == "None"
        if not is_test_op and not op.name.lstrip("_").startswith(("Mkl", "Risc")):
            yield (
                op.name,
                {
                    "in": " ".join(map(describe_argument, op.input_arg)),
                    "out": " ".join(map(describe_argument, op.output_arg)),
                    "attrs": {each.name: describe_attribute(each) for each in op.attr},
                    **({"stateful": True} if op.is_stateful else {}),
                },
            )


def declared_arguments(body):
    """The names of operands and of results; those of lists end in a star."""
    names = re.findall(r"odsIndex_(\w+) = \d+;", body)
    getters = re.findall(r"(\S+) get\w+\(\) \{\s+return [^;]*getODS(Operands|Results)\(", body)
    marked = [
        (name + "*" * returned.endswith("_range"), side)
        for name, (returned, side) in zip(names, getters, strict=False)
    ]
    return [
        " ".join(name for name, side in marked if side == wanted)
        for wanted in ("Operands", "Results")
    ]


def dialect_rows():
    files = HEADERS / "tf_all_ops.h.inc", HEADERS / "host_runtime/tfrt_ops.h.inc"
    text = "".join(file.read_text() for file in files)
    adaptors = dict(re.findall(r"^class (\w+)GenericAdaptorBase \{(.*?)^\};", text, re.M | re.S))
    classes = re.findall(r"^class (\w+) : public ::mlir::Op<([^\n]*)(.*?)^\};", text, re.M | re.S)
    for name, bases, body in classes:
        stored = re.findall(r"using (\w+)Ty = (?:::mlir::|std::)(\w+)", adaptors[name])
        listed = re.search(r"attrNames\[\] = (.*)", body)
        known = re.findall(r'"(\w+)"', listed[1]) if listed else []
        operands, results = declared_arguments(body)
        if "ZeroOperands" not in bases and not operands:  # Unnamed in the declaration.
            operands = "input" if "OneOperand" in bases else "input*"
        if "ZeroResults" not in bases and not results:
            results = "output" if "OneResult" in bases else "output*"
        regions = re.search(r"NRegions<(\d+)>", bases)
        yield (
            re.search(r'StringLiteral\("tf\.(\w+)"\)', body)[1],
            {
                "in": operands,
                "out": results,
                "properties": dict(stored),
                "derived": [each for each in known if each not in dict(stored)],
                "traits": [SHORT_TRAITS.get(t, t) for t in TRAITS if re.search(rf":{t}\b", bases)],
                "regions": 0 if "ZeroRegions" in bases else regions and int(regions[1]),
            },
        )


def write(table, rows):
    lines = [f"{name}\t{json.dumps(row, separators=(',', ':'))}\n" for name, row in rows.items()]
    (TABLES / table).write_text("".join(sorted(lines)))
    print(f"wrote {len(rows)} ops to {table}")


def main():
    rows = dict(registry_rows())
    for name, declaration in dialect_rows():
        rows.setdefault(name, {})["mlir"] = declaration
    write("op_table.tsv", rows)
    importlib.import_module("tensorflow_text")  # This adds its ops to the registry.
    write("text_ops.tsv", {name: row for name, row in registry_rows() if name not in rows})


if __name__ == "__main__":
    main()
