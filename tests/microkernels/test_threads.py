"""The general tier's thread pool and buffers, under threads, forks and exit."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from support.general import Tuned, needs_microkernels
from support.tuning import normal

from tfbridge.microkernels.calls import buffers


def test_callers_share_a_pool(bits):
    weights = normal(64, 96)
    tuned = Tuned(lambda op, x: op("Softmax", op("MatMul", x, weights)), [(None, 64)], bits, 4)
    inputs = [normal(rows, 64) for rows in range(1, 2000, 41)]
    alone = [tuned(x)[0] for x in inputs]
    with ThreadPoolExecutor(8) as callers:
        for got, expected in zip(callers.map(tuned, inputs * 4), alone * 4, strict=True):
            np.testing.assert_array_equal(got[0], expected)


@needs_microkernels
def test_workers_are_bounded_sleep_and_come_back_after_a_fork():
    script = """if True:
        import os, time
        import numpy as np
        from tfbridge import ir
        from tfbridge.microkernels.runners import Machine, runner_for
        from tfbridge.runtime.microkernels import vector_bits

        block = ir.Block([ir.TensorType((None, None), ir.f32)] * 2)
        flags = {"source": "tf.MatMul", "transpose_x": False, "transpose_y": False}
        op = ir.Operation("tfbridge.product", block.arguments, block.argument_types[:1], flags)
        run = runner_for(op, Machine(vector_bits(), 3, lambda key, build: build()))
        x = np.ones((500, 500), np.float32)

        def new_threads():
            before = set(os.listdir("/proc/self/task"))
            assert all((run(x, x) == 500).all() for _ in range(3))
            return set(os.listdir("/proc/self/task")) - before

        def sleeps(thread):
            return open(f"/proc/self/task/{thread}/stat").read().rpartition(")")[2][1] == "S"

        workers = new_threads()
        while not all(map(sleeps, workers)):
            time.sleep(0.01)
        if not os.fork():
            os._exit(len(new_threads()))
        print(len(workers), os.waitstatus_to_exitcode(os.wait()[1]), len(new_threads()))
    """
    output = subprocess.check_output([sys.executable, "-c", script], timeout=120)
    assert output == b"2 2 0\n"


def test_subnormal_numbers_are_flushed_only_inside_a_kernel(bits):
    tuned = Tuned(lambda op, x: op("Neg", op("Square", x)), [(None,)], bits)
    x = np.float32([1e-20])
    assert tuned(x)[0] == 0 < x * x


def test_a_buffer_is_reused_once_its_last_view_is_gone():
    pool = buffers.BufferPool()
    first = pool.empty((100, 100))
    address, view = first.ctypes.data, first.T[1:]
    del first
    assert not np.shares_memory(pool.empty((100, 100)), view)
    del view
    assert pool.empty((99, 99)).ctypes.data == address
    assert address % 64 == 0


def test_the_pool_lets_go_of_what_is_kept():
    pool = buffers.BufferPool()
    kept = [pool.empty((10_000,)) for _ in range(3 * buffers._MOST_BLOCKS)]
    assert len({each.ctypes.data for each in kept}) == len(kept)
    assert len(pool._blocks) <= buffers._MOST_BLOCKS
