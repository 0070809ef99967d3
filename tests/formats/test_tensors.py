import ml_dtypes
import numpy as np
import pytest
from support.mlir import opt

from tfbridge import Error, ir
from tfbridge.dialects import tf
from tfbridge.dialects.tf import types
from tfbridge.formats import attr_values, protos, tensors

DTYPES = [
    *("bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"),
    *("float16", "float32", "float64", "complex64", "complex128"),
    *(ml_dtypes.bfloat16, ml_dtypes.float8_e5m2, ml_dtypes.int4),
]


def array_of(text):
    return tensors.to_array(protos.parse_text("TensorProto", text, "test"))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("values", [3, 0, [[1, 0, 3], [4, 5, 6]], [[], []]])
def test_arrays_round_trip(dtype, values):
    array = np.asarray(values).astype(dtype)
    back = tensors.to_array(tensors.from_array(array))
    assert (back.dtype, back.shape, back.tobytes()) == (array.dtype, array.shape, array.tobytes())


def test_negative_zero_is_not_left_out():
    assert np.signbit(tensors.to_array(tensors.from_array(np.array(-0.0))))


def test_strings_keep_trailing_zero_bytes():
    array = np.array([b"a\0", b"", b"\xff"], object)
    assert tensors.to_array(tensors.from_array(array)).tolist() == array.tolist()


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ("dtype: DT_INT32", [0, 0, 0]),
        ("dtype: DT_INT32 int_val: 7", [7, 7, 7]),
        ("dtype: DT_INT32 int_val: [7, 8]", [7, 8, 8]),
        ("dtype: DT_HALF half_val: [15360, 49152]", [1, -2, -2]),
        ("dtype: DT_COMPLEX64 scomplex_val: [1, 2]", [1 + 2j] * 3),
        ("dtype: DT_QINT8 int_val: [-1, 2, 3]", [-1, 2, 3]),
        ("dtype: DT_STRING", [b""] * 3),
        ("dtype: DT_STRING string_val: ['a', 'b']", [b"a", b"b", b"b"]),
        (r"dtype: DT_STRING tensor_content: '\1\0\2abc'", [b"a", b"", b"bc"]),
    ],
)
def test_short_lists_repeat_their_last_value(fields, expected):
    assert array_of(f"tensor_shape {{ dim {{ size: 3 }} }} {fields}").tolist() == expected


def test_a_huge_splat_takes_no_memory():
    array = array_of("dtype: DT_FLOAT tensor_shape { dim { size: 100000000000 } } float_val: 2")
    assert (array[-1], array.strides) == (2, (0,))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("dtype: DT_FLOAT tensor_content: 'abc'", "3 bytes cannot be"),
        ("dtype: DT_FLOAT tensor_shape { dim { size: -1 } }", "full shape"),
        ("dtype: DT_FLOAT tensor_shape { dim { size: 9000000000 } } float_val: [1, 2]", "2 GiB"),
        ("dtype: DT_FLOAT tensor_shape { dim { size: 900000000000000000 } }", "limited to"),
        ("dtype: DT_COMPLEX64 scomplex_val: 1", "even number"),
        ("dtype: 77", "data type number 77"),
    ],
)
def test_impossible_tensors_are_refused(text, words):
    with pytest.raises(Error, match=words):
        array_of(text)


@pytest.mark.parametrize(
    "attribute",
    [
        *(True, -3, 0.5, "a\udcff", ir.f16, tf.RefType(ir.f32), ir.UNIT, (), (1, 2), ("a",)),
        (tf.ShapeAttr(None), tf.ShapeAttr(()), tf.ShapeAttr((None, 2))),
        tf.FuncAttr(ir.SymbolRef("f"), {"T": tf.PlaceholderAttr("U")}),
        ir.DenseElements([1, 2], ir.TensorType((2,), types.quint8)),
    ],
)
def test_attributes_round_trip(attribute):
    attr_values.write_attribute(value := protos.AttrValue(), attribute)
    assert ir.attribute_key(attr_values.read_attribute(value)) == ir.attribute_key(attribute)


def test_a_variant_constant_is_opaque_and_survives_text():
    value = protos.parse_text(
        "AttrValue", "tensor { dtype: DT_VARIANT variant_val { type_name: 'x' } }", "test"
    )
    constant = attr_values.read_attribute(value)
    assert attr_values.tensor_of(constant) == value.tensor
    assert str(constant) in opt(f'%0 = "tf.Const"() {{value = {constant}}} : () -> {constant.type}')


def test_unknown_fields_survive():
    data = protos.NodeDef(name="a").SerializeToString() + b"\xf8\x07\x01"
    assert protos.parse_binary("NodeDef", data, "test").SerializeToString() == data


def test_text_errors_give_the_place():
    with pytest.raises(Error, match=r"graph\.pbtxt:2:3: .*nome"):
        protos.parse_text("GraphDef", "node {\n  nome: 'a' }", "graph.pbtxt")


def test_stray_bytes_in_text():
    assert array_of("dtype: DT_STRING string_val: 'é\udce9'").item() == b"\xc3\xa9\xe9"
    with pytest.raises(Error, match="not a TensorProto"):
        array_of("dtype: DT_\udce9")
