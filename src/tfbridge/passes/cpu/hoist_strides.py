"""Dead pixel elimination: a backward analysis of which pixels are read, and its rewrite."""

from typing import NamedTuple

from tfbridge.dialects.tf import traits
from tfbridge.dialects.tf.windows import Slide, is_nhwc
from tfbridge.ir import Builder, Operation, Type, Value, erase_dead_ops, function_pass
from tfbridge.passes.cpu.convolutions import plain_window, shifted, slides_over

_ELEMENTWISE = traits.ELEMENTWISE | {"tf.BiasAdd"}


class _Grid(NamedTuple):
    """Every so many rows and columns of an image, from the first."""

    rows: int
    columns: int


@function_pass("tfbridge-hoist-strides")
def hoist_strides(function: Operation) -> None:
    """Keeps convolutions from computing pixels that the strided 1x1 convolutions after them skip.

    The last block in each stage of a ResNet then does a quarter of the work.
    """
    wanted, thinned = _find_grids(function)
    thin: dict[Value, Value] = {}
    for op in function.walk("tf.Conv2D", *_ELEMENTWISE):
        if op in thinned or (op in wanted and op.operands[0] in thin):
            _rewrite(op, thinned.get(op), thin)
    erase_dead_ops(function)


def _find_grids(function: Operation) -> tuple[dict[Operation, _Grid], dict[Operation, _Grid]]:
    """The ops that need only a grid of their images, and those of whose result no more is read."""
    wanted: dict[Operation, _Grid] = {}
    thinned: dict[Operation, _Grid] = {}
    for op in reversed(list(function.walk("tf.Conv2D", *_ELEMENTWISE))):
        grids = {wanted.get(user) if _is_image(user, n) else None for user, n in op.result.uses}
        grid = grids.pop() if len(grids) == 1 else None
        if op.name == "tf.Conv2D":
            if (moves := _slides(op)) is None:
                continue
            if grid:
                thinned[op] = grid
            if own := _sampled_grid(moves, grid or _Grid(1, 1)):
                wanted[op] = own
        elif grid and _is_by_pixel(op):
            thinned[op] = wanted[op] = grid
    return wanted, thinned


def _slides(op: Operation) -> list[Slide] | None:
    return slides_over(plain_window(op), op.operands[0].type)


def _is_image(op: Operation, operand: int) -> bool:
    if op.name == "tf.Conv2D":
        return operand == 0
    return len(op.results) == 1 and op.operands[operand].type is op.result.type


def _is_by_pixel(op: Operation) -> bool:
    """Each operand is a whole image, or the same for all of an image's pixels."""
    types = op.operand_types
    if any(t.shape is None for t in types) or not is_nhwc(op):
        return False
    return all(t is op.result.type or set((t.shape or ())[-3:-1]) <= {1} for t in types)


def _sampled_grid(moves: list[Slide], read: _Grid) -> _Grid | None:
    """What a convolution reads of its image when `read` is read of its result, if that is less."""
    if any(move.taps > 1 or any(move.padding) for move in moves):
        return None
    grid = _Grid(*(move.stride * step for move, step in zip(moves, read, strict=True)))
    return None if grid == (1, 1) else grid


def _rewrite(op: Operation, grid: _Grid | None, thin: dict[Value, Value]) -> None:
    """`thin` has, for an image, the grid of it that all its users want."""
    b = Builder.before(op)
    if op.name != "tf.Conv2D":
        assert grid is not None
        operands = [
            thin.get(x) or shifted(b, x, _moves(x, grid), (0, 0)) if _is_image(op, number) else x
            for number, x in enumerate(op.operands)
        ]
        thin[op.result] = b.value(op.name, operands, _thinner(op.result, grid), **op.attributes)
        return
    image, filters = op.operands
    moves, steps = _slides(op), grid or _Grid(1, 1)
    assert moves is not None
    strides = [
        1 if image in thin else m.stride * step for m, step in zip(moves, steps, strict=True)
    ]
    attributes = op.attributes | {
        "strides": (1, *strides, 1),
        "padding": "EXPLICIT",
        "explicit_paddings": (0, 0, *moves[0].padding, *moves[1].padding, 0, 0),
    }
    operands = [thin.get(image, image), filters]
    result = b.value(op.name, operands, _thinner(op.result, steps), **attributes)
    if grid:
        thin[op.result] = result
    else:
        op.result.replace_uses(result)


def _moves(image: Value, grid: _Grid) -> list[Slide]:
    sizes = (image.type.shape or ())[1:3]
    return [Slide(size or 0, 1, step) for size, step in zip(sizes, grid, strict=True)]


def _thinner(image: Value, grid: _Grid) -> Type:
    batch, *_, channels = image.type.shape or ()
    return image.type.with_shape([batch, *(move.output for move in _moves(image, grid)), channels])
