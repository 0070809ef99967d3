"""Attention for the general tier: two products and what lies between them, in one kernel."""

from tfbridge.dialects import tfbridge
from tfbridge.ir import Operation, Value, function_pass
from tfbridge.microkernels.bytecode import FIRST_INPUT
from tfbridge.microkernels.interface import ATTENTION_BUFFERS, MOST_BUFFERS

_MOST_INPUTS = MOST_BUFFERS - len(ATTENTION_BUFFERS) - FIRST_INPUT - 1


@function_pass("tfbridge-fuse-attention")
def fuse_attention(function: Operation) -> None:
    """Makes a `tfbridge.attention` of a product, a fusion of its result, and a product of that.

    The fusion may scale, mask and normalise the scores in any way, since it works row by row. The
    scores are then held for one band of rows at a time, and never whole.
    """
    for mixing in function.walk(tfbridge.PRODUCT):
        fusion = _feeding(mixing.operands[0], mixing, tfbridge.FUSION)
        if not fusion or mixing.attributes["transpose_x"] or len(fusion.operands) > _MOST_INPUTS:
            continue
        for number, scores in enumerate(fusion.operands):
            scoring = _feeding(scores, fusion, tfbridge.PRODUCT)
            if scoring and scores.type is fusion.result.type:
                _fuse(scoring, fusion, number, mixing)
                break


def _feeding(value: Value, user: Operation, name: str) -> Operation | None:
    op = value.defined_by(name)
    is_private = op and len(op.results) == value.use_count == 1 and op.parent is user.parent
    return op if is_private else None


def _fuse(scoring: Operation, fusion: Operation, number: int, mixing: Operation) -> None:
    others, arguments = list(fusion.operands), list(fusion.body.arguments)
    del others[number]
    fusion.body.set_arguments([arguments.pop(number), *arguments])
    attributes = {
        "source": scoring.attributes["source"],
        "transpose_queries": scoring.attributes["transpose_x"],
        "transpose_keys": scoring.attributes["transpose_y"],
        "transpose_values": mixing.attributes["transpose_y"],
    }
    operands = [*scoring.operands, mixing.operands[1], *others]
    fused = mixing.replace_with(
        tfbridge.ATTENTION, operands, attributes, [fusion.regions[0].take()]
    )
    fused.location = scoring.location
    fusion.erase()
    scoring.erase()
