"""TensorFlow's ops. Passes use this as `tf.build(...)`, `tf.constant_array(...)` and so on."""

from tfbridge.dialects.tf import dialect as dialect
from tfbridge.dialects.tf.arguments import attribute, named_operands
from tfbridge.dialects.tf.attributes import FuncAttr, ShapeAttr
from tfbridge.dialects.tf.building import build, build_op, constant, reshape, transpose
from tfbridge.dialects.tf.calling import Const, Invalid
from tfbridge.dialects.tf.evaluation import constant_array, constant_ints
from tfbridge.dialects.tf.graph_attributes import PlaceholderAttr, TensorProtoAttr
from tfbridge.dialects.tf.op_defs import has_trait, op_def
from tfbridge.dialects.tf.types import (
    RefType,
    ResourceType,
    VariantType,
    compatible,
    has_gradient,
    is_reference,
    is_resource,
    is_variant,
    refine,
    resource,
    string,
    subtype,
    variant,
)
from tfbridge.ir.loading import import_submodules

__all__ = [
    "Const",
    "FuncAttr",
    "Invalid",
    "PlaceholderAttr",
    "RefType",
    "ResourceType",
    "ShapeAttr",
    "TensorProtoAttr",
    "VariantType",
    "attribute",
    "build",
    "build_op",
    "compatible",
    "constant",
    "constant_array",
    "constant_ints",
    "has_gradient",
    "has_trait",
    "is_reference",
    "is_resource",
    "is_variant",
    "named_operands",
    "op_def",
    "refine",
    "reshape",
    "resource",
    "string",
    "subtype",
    "transpose",
    "variant",
]

import_submodules(f"{__name__}.ops")
