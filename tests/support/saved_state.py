"""Small models whose state comes from a saver, an init op or a vocabulary."""

import numpy as np

from support.graph_defs import Graph

TEXT = np.dtype(object)


def read(g, handle, dtype=np.float32):
    return g.op("ReadVariableOp", handle, dtype=dtype)


def answer(model, signature="serving_default", **inputs):
    return model.signatures[signature](**inputs)["y"].tolist()


def scaling(factor, size=4):
    """Answers `factor`, from a variable `v` of `size` elements, as a number and as text."""
    g = Graph()
    first = g.op(
        "GatherV2",
        read(g, g.variable("v", np.full(size, factor, np.float32))),
        *[g.constant(0)] * 2,
    )
    g.signature({}, {"y": first})
    g.signature({}, {"y": g.op("AsString", first, precision=0)}, "text")
    return g


def add_lookup(g, table, name="serving_default"):
    words = g.placeholder("words", TEXT)
    found = g.op("LookupTableFindV2", table, words, g.constant(-1, np.int64))
    g.signature({"words": words}, {"y": found}, name)
    return words


def add_vocabulary(g, path):
    """A table of the lines of a file. Returns the node that fills it."""
    table = g.op("HashTableV2", name="vocabulary", key_dtype=TEXT, value_dtype=np.int64)
    add_lookup(g, table, "lookup")
    return g.op("InitializeTableFromTextFileV2", table, path, key_index=-2, value_index=-1)


def add_saver(g, entries, restore, save=None):
    """`restore` maps the tensors of `entries` to the nodes that restore. `save` are tensors."""
    g.checkpoint |= entries
    path, saver = g.placeholder("path", TEXT, ()), g.meta_graph.saver_def
    located = path, g.constant(list(entries)), g.constant([""] * len(entries))
    tensors = g.op("RestoreV2", *located, dtypes=[each.dtype for each in entries.values()])
    steps = restore(*([tensors] if len(entries) == 1 else tensors))
    steps += [saver.restore_op_name] if saver.restore_op_name else []
    saver.filename_tensor_name, saver.restore_op_name = path, g.op("NoOp", after=steps)
    if save:
        saver.save_tensor_name = g.op("Identity", path, after=[g.op("SaveV2", *located, save)])


def mutable_table(*, in_function=False, is_saved=True):
    """It holds a: 1 if it is saved. The signature `put` gives words the value 7."""
    g = Graph()
    attributes = {"key_dtype": TEXT, "value_dtype": np.int64, "shared_name": "t"}
    if in_function:  # As once TensorFlow has loaded the model and saved it again.
        f = g.function("create")
        made = f.op("MutableHashTableV2", **attributes)
        table = g.op("StatefulPartitionedCall", [], f=f.returns(made), Tout=[f.elements[made]])
    else:
        table = g.op("MutableHashTableV2", **attributes)
    words = add_lookup(g, table)
    sevens = g.op("Fill", g.op("Shape", words, out_type=np.int32), g.constant(7, np.int64))
    size = g.op(
        "LookupTableSizeV2", table, after=[g.op("LookupTableInsertV2", table, words, sevens)]
    )
    g.signature({"words": words}, {"y": size}, "put")
    if is_saved:
        entries = {"keys": np.array([b"a"], object), "values": np.int64([1])}
        add_saver(g, entries, lambda *pair: [g.op("LookupTableImportV2", table, *pair)])
    return g
