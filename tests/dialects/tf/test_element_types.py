import pytest
from support.mlir import assert_rejected, parse


def program(name, operands, results):
    inputs, outputs = ([f"tensor<*x{e}>" for e in side.split()] for side in (operands, results))
    names = [f"%x{number}" for number in range(len(inputs))]
    return f"""func.func @f({", ".join(map(": ".join, zip(names, inputs, strict=True)))}) {{
      %y:{len(outputs)} = "tf.{name}"({", ".join(names)})
        : ({", ".join(inputs)}) -> ({", ".join(outputs)})
      return
    }}"""


@pytest.mark.parametrize(
    ("name", "operands", "results", "words"),
    [
        ("Slice", "f16 i32 i32", "f32", "the operand 'input' and the result 'output'"),
        ("BiasAdd", "f32 f16", "f32", "the operand 'value' and the operand 'bias'"),
        ("Reshape", "f32 i32", "i32", "the operand 'tensor' and the result 'output'"),
        ("ConcatV2", "f32 f64 i32", "f32", "one element type"),
        ("IdentityN", "f32 i32", "f32 f32", "one element type"),
        ("BitwiseAnd", "i8 i8", "i16", "one element type"),
        # TensorFlow's MLIR dialect does not declare these.
        ("Dawsn", "f64", "f32", "one element type"),
        ("StringLower", "f32", "f32", "to be a tensor of !tf_type.string"),
    ],
)
def test_an_op_is_held_to_its_element_types(name, operands, results, words):
    assert_rejected(program(name, operands, results), words)


@pytest.mark.parametrize(
    ("name", "operands", "results"),
    [
        ("Slice", "f32 i32 i64", "f32"),
        ("Reshape", "!tf_type.f32ref i64", "f32"),
        ("IdentityN", "f32 !tf_type.resource<tensor<i1>>", "f32 !tf_type.resource"),
    ],
)
def test_references_subtypes_and_the_widths_of_indices_may_differ(name, operands, results):
    assert next(parse(program(name, operands, results)).walk(f"tf.{name}"))
