import numpy as np
import pytest
from support.programs import count


def batched_product(p, name, left, right, adjoints, dtype):
    rows, inner, columns = p.sizes(3)
    matrices = [(rows, inner), (inner, columns)]
    x, y = (
        p.input(*batch, *(matrix[::-1] if adjoint else matrix), dtype=dtype)
        for batch, matrix, adjoint in zip((left, right), matrices, adjoints, strict=True)
    )
    return getattr(p, name)(x, y, adj_x=adjoints[0], adj_y=adjoints[1])


@pytest.mark.parametrize("flag", ["tf-unroll-batch-matmul", "tf-batch-matmul-to-tf-einsum"])
@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
def test_batched_products_keep_their_results(p, flag, dtype):
    products = [
        batched_product(p, "BatchMatMul", [2], [2], (False, False), dtype),
        batched_product(p, "BatchMatMulV2", [2, 1], [3], (True, False), dtype),
        batched_product(p, "BatchMatMulV2", [], [1], (False, True), dtype),
        batched_product(p, "BatchMatMulV2", [], [], (True, True), dtype),
    ]
    module = p.check(flag, *products)
    assert count(module, "BatchMatMul") == count(module, "BatchMatMulV2") == 0


def test_an_open_batch_is_not_unrolled(p):
    x = p.input(2, 3, 3, unknown=[0])
    p.check_unchanged("tf-unroll-batch-matmul", p.BatchMatMulV2(x, x))


def test_an_empty_batch_gives_an_empty_result(p):
    x = p.input(0, 3, 3)
    assert count(p.check("tf-unroll-batch-matmul", p.BatchMatMulV2(x, x)), "MatMul") == 0


def random_einsum(p, unknown_share):
    """Each label is in the output and an operand, or in both operands."""
    sizes = dict(zip("abcde", p.random.integers(1, 4, 5).tolist(), strict=True))
    places = {label: p.random.choice(["xyz", "xz", "yz", "xy"]) for label in sizes}
    x, y, z = (
        "".join(p.random.permutation([label for label in sizes if term in places[label]]))
        for term in "xyz"
    )
    operands = tuple(
        p.input(*map(sizes.get, term), unknown=np.flatnonzero(p.random.random(5) < unknown_share))
        for term in (x, y)
    )
    return p.Einsum(operands, equation=f"{x},{y}->{z}")


@pytest.mark.parametrize("unknown_share", [0, 0.6])
def test_random_equations_keep_their_results(p, unknown_share):
    module = p.check("tf-einsum", *[random_einsum(p, unknown_share) for _ in range(10)])
    assert (count(module, "Einsum"), count(module, "BatchMatMulV2")) == (0, 10)


@pytest.mark.parametrize("unknown", [(), range(5)])
def test_an_ellipsis_broadcasts_either_operand(p, unknown):
    x, y = p.input(1, 3, 2, 4, 5, unknown=unknown), p.input(6, 2, 1, 5, unknown=unknown)
    results = [
        p.Einsum((x, y), equation="...ijk,...k->j...i"),
        p.Einsum((x,), equation="a...bc->c...a"),
        p.Einsum((x,), equation="...->..."),
    ]
    assert count(p.check("tf-einsum", *results), "Einsum") == 0


def test_diagonals_stay(p):
    x = p.input(3, 3)
    results = [p.Einsum((x,), equation="ii->i"), p.Einsum((x, x), equation="ij,jk->iik")]
    p.check_unchanged("tf-einsum", *results)
