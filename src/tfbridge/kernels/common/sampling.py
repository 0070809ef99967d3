"""The numbers that random kernels and the passes which seed them agree on."""

PHILOX, THREEFRY, AUTO_SELECT = 1, 2, 3
"""How ops number the algorithms."""
STRIDE = 256
"""How much of the stream is set aside for a value, however little of it the value takes."""
