"""Writes the Unicode data that TensorFlow Text's ops need, so that none depends on Python's own.

Decompositions and categories come from `unicodedata2`, which must have the same version of Unicode
as TensorFlow Text. The rest is found by running TensorFlow Text on every character.
"""

import json
import sys
from pathlib import Path

import numpy as np
import tensorflow as tf
import tensorflow_text as text
import unicodedata2 as ucd

TABLE = Path(__file__).parents[1] / "src/tfbridge/kernels/numpy/text/characters.json"
SYLLABLES = range(0xAC00, 0xD7A4)
EVERY = [chr(point) for point in range(sys.maxunicode + 1) if not 0xD800 <= point < 0xE000]
ASSIGNED = [each for each in EVERY if ucd.category(each) not in ("Cn", "Co")]
MARK = "\u0344"  # Every form changes it.


def spans(characters):
    """The first and the last of each run, end to end."""
    points = np.array(sorted(map(ord, characters)), int)
    runs = np.split(points, np.flatnonzero(np.diff(points) > 1) + 1)
    return "".join(chr(run[0]) + chr(run[-1]) for run in runs if run.size)


def differences(mapping, base):
    return {
        each: mapped
        for each, mapped in mapping.items()
        if mapped and mapped != base(each) and ord(each) not in SYLLABLES
    }


def compositions():
    for each in ASSIGNED:
        parts = ucd.decomposition(each).split()
        is_pair = len(parts) == 2 and not parts[0].startswith("<") and ord(each) not in SYLLABLES
        if is_pair and ucd.normalize("NFC", each) == each:
            yield "".join(chr(int(part, 16)) for part in parts), each


def joined_to_a_mark(form, before):
    """The characters that, after `before`, are rewritten in one edit with a mark after them."""
    heads = [before + each for each in ASSIGNED]
    _, maps = text.normalize_utf8_with_offsets_map([each + MARK for each in heads], form)
    lengths = tf.strings.length(text.normalize_utf8(heads, form))
    sources = text.find_source_offsets(maps, tf.cast(lengths, tf.int64)[:, None]).numpy()[:, 0]
    found = zip(ASSIGNED, heads, sources, strict=True)
    return {each for each, head, source in found if source != len(head.encode())}


def white_space():
    tokens = text.WhitespaceTokenizer().tokenize(ASSIGNED).row_lengths().numpy()
    return (each for each, count in zip(ASSIGNED, tokens, strict=True) if not count)


def main():
    folds = (ucd.normalize("NFD", each.decode()) for each in text.case_fold_utf8(EVERY).numpy())
    folded = dict(zip(EVERY, folds, strict=True))
    canonical = {each: ucd.normalize("NFD", each) for each in ASSIGNED}
    compatible = {each: ucd.normalize("NFKD", each) for each in ASSIGNED}
    table = {
        "about": f"Unicode {ucd.unidata_version}, written by scripts/make_unicode_table.py",
        "classes": {each: ucd.combining(each) for each in ASSIGNED if ucd.combining(each)},
        "compositions": dict(compositions()),
        "canonical": differences(canonical, str),
        "compatible": differences(compatible, canonical.get),
        "folded": differences(folded, lambda each: compatible.get(each, each)),
        "ignorable": spans(each for each in EVERY if not folded[each]),
        "punctuation": spans(each for each in ASSIGNED if ucd.category(each).startswith("P")),
        "white space": spans(white_space()),
    }
    for form in "NFC", "NFKC":
        table[f"open in {form}"] = spans(joined_to_a_mark(form, ""))
    rows = (f"{json.dumps(key)}:{json.dumps(row, separators=',:')}" for key, row in table.items())
    TABLE.write_text("{\n" + ",\n".join(rows) + "\n}\n")


if __name__ == "__main__":
    main()
