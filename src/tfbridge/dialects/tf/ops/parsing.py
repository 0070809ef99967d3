"""Ops that parse records into dense, sparse and ragged tensors."""

from tfbridge.dialects.tf.arguments import attribute, named_operands, named_results
from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf.dimensions import check_rank, checks, joined, total
from tfbridge.dialects.tf.inference import Inferred, Known, shape_rule
from tfbridge.ir import Operation, Shape


@checks("tf.ParseExampleV2")
def _check_parse_example(op: Operation) -> None:
    counts = {name: len(values) for name, values in named_results(op).items()}
    counts["dense_defaults"] = len(named_operands(op)["dense_defaults"])
    counts["num_sparse"] = op.attributes.get("num_sparse", counts["sparse_values"])
    for first, second in (
        ("dense_values", "dense_defaults"),
        ("num_sparse", "sparse_values"),
        ("sparse_indices", "sparse_values"),
        ("sparse_shapes", "sparse_values"),
        ("ragged_row_splits", "ragged_values"),
    ):
        if counts[first] != counts[second]:
            raise Invalid(f"counts {counts[first]} {first}, but {counts[second]} {second}")


@shape_rule("tf.ParseExample", "tf.ParseExampleV2")
def _parse_example_rule(op: Operation, known: Known) -> list[Inferred]:
    batch = op.operands[0].type.shape
    check_rank(batch, "serialized records", 0, 1)
    rank = None if batch is None else len(batch) + 1
    shapes: dict[str, Shape] = {
        "sparse_indices": (None, rank),
        "sparse_values": (None,),
        "sparse_shapes": (rank,),
        "ragged_values": (None,),
        "ragged_row_splits": (total([*batch, 1]),) if batch else (None,),
    }
    dense: list[Inferred] = [joined(batch, each.shape) for each in attribute(op, "dense_shapes")]
    return [
        shape
        for name, values in named_results(op).items()
        for shape in (dense if name == "dense_values" else [shapes[name]] * len(values))
    ]


@shape_rule("tf.DecodeCSV")
def _decode_csv_rule(op: Operation, known: Known) -> list[Inferred]:
    return [op.operands[0].type.shape] * len(op.results)
