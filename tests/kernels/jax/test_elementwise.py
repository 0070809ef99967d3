import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special
from support.ops import run_op

from tfbridge import Error


def test_integer_floor_division_rounds_down():
    negated = run_op("FloorDiv", -np.int32([3, 7, 10]), np.int32(3))
    assert (-negated).tolist() == [1, 3, 4]


def test_floor_mod_takes_the_sign_of_the_divisor():
    assert run_op("FloorMod", np.int64([7, -7]), np.int64([-3, 3])).tolist() == [-2, 2]


def test_integer_powers_wrap_round():
    bases, exponents = np.int32([3, 2, -1, 0]), np.int32([70, 64, 1001, 0])
    assert_array_equal(run_op("Pow", bases, exponents), bases**exponents)


@pytest.mark.parametrize("op", ["Div", "FloorDiv", "FloorMod", "Mod", "TruncateDiv", "TruncateMod"])
def test_integer_division_by_zero_fails(op):
    with pytest.raises(Error, match="divides an integer by zero"):
        run_op(op, np.int32([4, 5]), np.int32([2, 0]))


def test_negative_integer_power_fails():
    with pytest.raises(Error, match="negative power -2"):
        run_op("Pow", np.int32(2), np.int32(-2))


def test_check_numerics_shows_its_message():
    with pytest.raises(Error, match="found a NaN: loss"):
        run_op("CheckNumerics", np.float32([1, np.nan]), message="loss")


def test_shifts_stop_at_the_width():
    assert run_op("LeftShift", np.uint8(1), np.uint8([7, 8, 200])).tolist() == [128] * 3


def test_halves_are_added_in_float32():
    assert run_op("AddN", list(np.float16([2048, 1, 1]))) == 2050


def test_truncating_cast_rounds_towards_zero():
    assert run_op("Cast", np.float32(1.9999), DstT=ml_dtypes.bfloat16, Truncate=True) == 1.9921875


def test_shapes_that_do_not_broadcast():
    x, y = np.float32([1, 2]), np.float32([1, 2, 3])
    assert run_op("NotEqual", x, y, incompatible_shape_error=False).tolist() is True
    with pytest.raises(Error, match="cannot broadcast"):
        run_op("Mul", x, y)


@pytest.mark.parametrize("name", ["J0", "J1", "Y0", "Y1", "K0", "K1e", "I0e"])
def test_bessel_functions_across_their_series(name):
    x = np.geomspace(1e-4, 300, 200)
    assert_allclose(run_op(f"Bessel{name}", x), getattr(special, name.lower())(x), 1e-9, 1e-10)
