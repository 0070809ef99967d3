"""The machine code on its own: it stays inside its buffers, and agrees with XLA's header."""

import shutil
import subprocess
import sys

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.general import Tuned, fenced, machine
from support.tuning import normal

from tfbridge.microkernels.calls.machine import launch_of
from tfbridge.microkernels.elf import Image
from tfbridge.microkernels.interface import INSTRUCTION_SETS, POINT, TILES, Activation, Axis
from tfbridge.microkernels.scheduling import LayerShape, layer_schedule
from tfbridge.microkernels.windows import Geometry
from tfbridge.runtime import microkernels

if not microkernels.vector_bits():
    pytest.skip("there is no microkernel for this processor", allow_module_level=True)

from tfbridge.microkernels.code import compiling, handler


@st.composite
def axes(draw):
    if draw(st.booleans()):
        return Axis(size := draw(st.integers(1, 5)), size, 1, 1, 1, 0)
    size, output, taps, stride, dilation = (draw(st.integers(1, n)) for n in (5, 5, 3, 2, 2))
    return Axis(size, output, taps, stride, dilation, draw(st.integers(0, 3)))


def windows(image, axis, move):
    padded = np.pad(image, [(move.padding, 20) if n == axis else (0, 0) for n in range(image.ndim)])
    places = np.arange(move.output)[:, None] * move.stride + np.arange(move.taps) * move.dilation
    return padded.take(places, axis)


@settings(max_examples=200)
@given(
    moves=st.tuples(st.just(POINT) | axes(), axes(), axes()),
    sizes=st.tuples(st.integers(1, 5), st.integers(1, 9), st.integers(1, 80)),
    cuts=st.tuples(st.integers(1, 3), st.integers(1, 4)),
    depthwise=st.booleans(),
    at_end=st.booleans(),
)
def test_a_layer_stays_inside_its_buffers(bits, moves, sizes, cuts, depthwise, at_end):
    """However its work is cut up."""
    tile, (batch, depth, outputs) = TILES[bits], sizes
    channels, depth = (outputs, 1) if depthwise else (depth, depth)
    seen = image = normal(batch, *(each.size for each in moves), channels)
    filters, vectors = normal(*(each.taps for each in moves), depth, outputs), normal(3, outputs)
    residual = normal(batch, *(each.output for each in moves), outputs)
    for axis in (3, 2, 1):
        seen = windows(seen, axis, moves[axis - 1])
    formula = "nzkyixjo,kijco->nzyxo" if depthwise else "nzkyixjc,kijco->nzyxo"
    summed = np.einsum(formula, seen, filters)

    matrix = np.pad(filters.reshape(-1, outputs), [(0, 0), (0, -outputs % tile.columns)])
    packed = matrix.reshape(len(matrix), -1, tile.columns).transpose(1, 0, 2)
    parts = 1, depthwise, True, True, Activation.RELU, 0.0
    schedule = layer_schedule(LayerShape(Geometry(batch, *moves), channels, outputs, *parts), tile)
    block_panels, band_tiles = cuts
    blocks = -(-len(packed) // block_panels)
    units = -(-schedule.row_tiles // band_tiles) * blocks * band_tiles
    schedule = schedule._replace(
        units=units, band_tiles=band_tiles, blocks=blocks, block_panels=block_panels
    )
    arrays = image, packed, *vectors, residual, residual * np.nan
    buffers = [fenced(each, at_end) for each in arrays]
    launch_of("layer", schedule.flattened(), machine(bits))(*buffers)
    bias, scale, offset = vectors
    expected = np.maximum((summed + bias) * scale + offset + residual, 0)
    np.testing.assert_allclose(buffers[-1], expected, atol=1e-4)


def test_the_general_tiers_kernels_stay_inside_their_buffers(bits):
    filters = normal(2, 2, 3, 10)

    def formula(op, image, x):
        window = {"strides": (1, 1, 2, 1), "padding": "SAME"}
        return [
            op("Conv2D", image, filters, **window),
            op("AvgPool", image, ksize=(1, 2, 3, 1), **window),
            op("BatchMatMulV2", x, x, adj_x=True),
            op("BatchMatMulV2", x, x, adj_y=True),
            op("Softmax", op("Mul", x, op("Sum", x, -1, keep_dims=True))),
        ]

    tuned = Tuned(formula, [(None, None, None, 6), (None, None, None)], bits)
    assert tuned.ops == ["layer", "pool", "product", "product", "fusion"]
    for rows, columns in np.random.default_rng(0).integers(1, 70, (40, 2)):
        tuned.check(normal(1, rows, columns, 6), normal(2, rows, columns))


def test_it_compiles_and_links_for_every_instruction_set():
    for bits, processor in INSTRUCTION_SETS.items():
        for symbol in compiling.EMITTERS:
            assert symbol in Image([compiling.object_file(symbol, bits, processor)]).offsets


@pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")
def test_its_offsets_are_those_of_xlas_header():
    frame, api = handler._FRAME, handler._API
    offsets = {
        "CallFrame, extension_start": frame["extension"],
        "CallFrame, api": frame["api"],
        "CallFrame, ctx": frame["context"],
        "CallFrame, args.args": frame["arguments"],
        "CallFrame, rets.rets": frame["results"],
        "CallFrame, future": frame["future"],
        "Api, XLA_FFI_Error_Destroy": api["destroy_error"],
        "Api, XLA_FFI_ThreadPool_Schedule": api["schedule"],
        "Api, XLA_FFI_ThreadPool_NumThreads": api["count_threads"],
        "Api, XLA_FFI_Future_Create": api["promise"],
        "Api, XLA_FFI_Future_SetAvailable": api["fulfil"],
        "Buffer, data": handler._BUFFER_DATA,
        "Metadata, api_version.major_version": handler._METADATA_VERSION,
        "Metadata_Extension, extension_base.type": handler._EXTENSION_TYPE,
        "Metadata_Extension, metadata": handler._EXTENSION_METADATA,
    }
    lines = [f"static_assert(offsetof(XLA_FFI_{field}) == {n});" for field, n in offsets.items()]
    source = "\n".join(['#include "xla/ffi/api/c_api.h"', *lines])
    command = ["c++", "-fsyntax-only", "-I", jax.ffi.include_dir(), "-xc++", "-"]
    compiled = subprocess.run(command, input=source, text=True, capture_output=True)
    assert compiled.returncode == 0, compiled.stderr


def test_it_links_where_free_pages_are_far_apart():
    """The linker maps code and data separately, and aborts if a 32-bit offset cannot join them."""
    script = """if True:
        import mmap
        from tfbridge.microkernels.code.compiling import object_file
        from tfbridge.microkernels.interface import INSTRUCTION_SETS
        from tfbridge.microkernels.linking import link
        from tfbridge.runtime.microkernels import vector_bits

        code = [object_file("layer", bits := vector_bits(), INSTRUCTION_SETS[bits])]
        holes, walls = [], []
        for _ in range(100):
            holes.append(mmap.mmap(-1, 4 * mmap.PAGESIZE))
            walls.append(mmap.mmap(-1, 3 << 30, mmap.MAP_PRIVATE, prot=0))
        holes.clear()
        print(len({link(code, "layer") for _ in range(20)}))
    """
    assert subprocess.check_output([sys.executable, "-c", script]) == b"20\n"
