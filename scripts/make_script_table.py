"""Writes the script of each code point, as the installed TensorFlow numbers them."""

import sys
import textwrap
from pathlib import Path

import numpy as np
import tensorflow as tf

TABLE = Path(__file__).parents[1] / "src/tfbridge/kernels/numpy/text/unicode_scripts.txt"
HEADER = """\
# Written by scripts/make_script_table.py. Each word is a run of code points in one script: where it
# starts, in hexadecimal, and the script's number in ICU.
"""


def main() -> None:
    scripts = tf.strings.unicode_script(np.arange(sys.maxunicode + 2, dtype=np.int32)).numpy()
    starts = [0, *(np.flatnonzero(np.diff(scripts)) + 1)]
    words = " ".join(f"{start:x}:{scripts[start]}" for start in starts)
    TABLE.write_text(f"{HEADER}{textwrap.fill(words, 100, break_on_hyphens=False)}\n")


if __name__ == "__main__":
    main()
