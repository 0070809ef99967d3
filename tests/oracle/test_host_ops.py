"""Each host kernel against TensorFlow's CPU kernel, with inputs fed so that nothing folds."""

import zlib

import numpy as np
import pytest
from oracle.host_cases import GENERATORS
from oracle.test_ops import compare_in_numpy

from tfbridge.ir.loading import import_submodules

import_submodules("oracle.host_cases")


@pytest.mark.parametrize("op_type", sorted(GENERATORS))
def test_host_op_matches_tensorflow(op_type):
    rng = np.random.default_rng(zlib.crc32(op_type.encode()))
    drawn = [each for generator in GENERATORS[op_type] for each in generator(op_type, rng)]
    assert sum(compare_in_numpy(op_type, arguments) for arguments in drawn), (
        "TensorFlow rejects every case"
    )
