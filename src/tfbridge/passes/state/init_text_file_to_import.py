"""Embedding of vocabularies in a module, so that it needs no files to run."""

from pathlib import Path

import numpy as np

from tfbridge.dialects import arith, tf
from tfbridge.errors import Error
from tfbridge.files import read_bytes
from tfbridge.formats.vocabularies import vocabulary_lines
from tfbridge.ir import Builder, Operation, TensorType, from_bytes, function_pass, i64

_WHOLE_LINE, _LINE_NUMBER = -2, -1


@function_pass("tf-init-text-file-to-import")
def init_text_file_to_import(function: Operation, *, tf_saved_model_dir: str = "") -> None:
    """Reads each vocabulary file now, and fills its table from constants.

    This is for tables that map whole lines to their numbers. With `tf-saved-model-dir`, the files
    are looked for among that model's assets.
    """
    for op in function.walk("tf.InitializeTableFromTextFileV2"):
        table, filename = op.operands
        name = tf.constant_array(filename)
        columns = tf.attribute(op, "key_index"), tf.attribute(op, "value_index")
        if columns != (_WHOLE_LINE, _LINE_NUMBER) or name is None or name.size != 1:
            continue
        if table.op is not None and table.op.attributes.get("key_dtype", tf.string) != tf.string:
            continue  # Its lines are numbers.
        path = Path(from_bytes(name.item()))
        if tf_saved_model_dir:
            path = Path(tf_saved_model_dir, "assets", path.name)
        b, lines = Builder.before(op), np.array(_lines(op, path), object)
        numbers = np.arange(len(lines)) + tf.attribute(op, "offset")
        keys = arith.constant(b, lines, TensorType(lines.shape, tf.string))
        values = arith.constant(b, numbers, TensorType(lines.shape, i64))
        b.create("tf.LookupTableImportV2", [table, keys, values])
        op.erase()
        if filename.op is not None and not filename.use_count:
            filename.op.erase()


def _lines(op: Operation, path: Path) -> list[bytes]:
    try:
        data = read_bytes(path)
    except Error as fault:
        raise op.error(f"cannot get its vocabulary: {fault}") from None
    return vocabulary_lines(op, data, str(path), tf.attribute(op, "vocab_size"))
