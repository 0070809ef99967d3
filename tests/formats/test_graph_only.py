import pickle

import numpy as np
from support.graph_defs import linear_model

from tfbridge import ir
from tfbridge.compiler.importing import import_function
from tfbridge.compiler.opening import open_source
from tfbridge.formats.saved_model.signatures import import_signatures
from tfbridge.formats.sources import endpoints


def assert_imports_alike(source, largest):
    data = pickle.dumps(source.graph_only())
    assert len(data) < largest
    ends = endpoints(source.signatures["serving_default"])
    graph = pickle.loads(data)
    assert ir.to_text(import_function(graph, *ends)) == ir.to_text(import_function(source, *ends))
    assert graph.tensor_type(ends[0][0]) is source.tensor_type(ends[0][0])


def test_a_graph_travels_without_its_weights(tmp_path):
    g = linear_model()
    big = g.variable("big", np.arange(50_000, dtype=np.float32))
    g.signature({}, {"big": g.op("ReadVariableOp", big, dtype=np.float32)}, "big")
    source = open_source(g.save(tmp_path))
    assert_imports_alike(source, 20_000)
    (tmp_path / "m.mlir").write_text(ir.to_text(import_signatures(source)))
    assert_imports_alike(open_source(tmp_path / "m.mlir"), 20_000)
