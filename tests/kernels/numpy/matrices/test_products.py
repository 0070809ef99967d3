import numpy as np
import pytest
from support.host import run_host_op


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("abc,cde->abde", [(2, 3, 4), (4, 5, 6)]),
        ("aecd,abcd->acbe", [(2, 3, 4, 5), (2, 6, 4, 5)]),
        ("...ij,...jk->...ki", [(2, 1, 3, 4), (5, 4, 6)]),
        ("iij,jkl->ki", [(3, 3, 4), (4, 5, 6)]),
        ("i,j->ij", [(3,), (4,)]),
        ("i,i->", [(3,), (3,)]),
        ("ij,jk->ik", [(3, 0), (0, 4)]),
        ("i...j->j...", [(2, 3, 4)]),
    ],
)
def test_einsum(equation, shapes):
    rng = np.random.default_rng(0)
    operands = [rng.normal(size=shape) for shape in shapes]
    result = run_host_op("Einsum", operands, equation=equation)
    np.testing.assert_allclose(result, np.einsum(equation, *operands), strict=True)
