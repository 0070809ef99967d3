"""How large an image may be. Its header is checked before anything is decoded."""

import math

from tfbridge.dialects.tf.calling import Invalid, NotSupported
from tfbridge.dialects.tf.dimensions import spell

MOST_PIXELS = 1 << 26
"""Of an image, or of all its frames."""


def check_size(*sizes: int) -> None:
    if min(sizes) <= 0:
        raise Invalid(f"got an image of size {spell(sizes)}, which has no pixels")
    if math.prod(sizes) > MOST_PIXELS:
        raise NotSupported(
            f"got an image of size {spell(sizes)}; the limit is {MOST_PIXELS} pixels"
        )


def damaged(name: str) -> Invalid:
    return Invalid(f"found its {name} image damaged or cut short")
