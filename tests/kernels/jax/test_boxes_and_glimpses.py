import numpy as np
import pytest
from support.ops import run_op


def test_a_box_loses_the_sides_that_lie_outside():
    boxes = np.float32([[[0.25, 0.25, 0.75, 2]]])
    drawn = run_op("DrawBoundingBoxes", np.zeros((1, 5, 5, 1), np.float32), boxes)
    rows = ["".join(map(str, row)) for row in drawn[0, :, :, 0].astype(int)]
    assert rows == ["00000", "01111", "01000", "01111", "00000"]


@pytest.mark.parametrize("noise", ["uniform", "gaussian"])
def test_the_noise_round_a_glimpse_keeps_to_the_range_of_its_image_or_channel(noise):
    image = np.float32([[[[0, 10], [1, 20]]]])
    placement = {"centered": False, "normalized": False, "uniform_noise": False}
    operands = image, np.int32([9, 9]), np.float32([[0, 0]])
    glimpse = run_op("ExtractGlimpseV2", *operands, noise=noise, **placement)
    assert glimpse[:, :1, :2].tolist() == image.tolist()
    ranges = [[0, 10], [1, 20]] if noise == "gaussian" else [[0, 0], [20, 20]]
    found = glimpse.min((0, 1, 2)), glimpse.max((0, 1, 2))
    np.testing.assert_allclose(found, ranges, atol=0 if noise == "gaussian" else 1)
    assert len(np.unique(glimpse)) > 50
