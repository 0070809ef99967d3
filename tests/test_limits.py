"""Small files that ask for too much are refused, under caps that any attempt would break."""

import json
import tarfile

import numpy as np
import pytest
from support.graph_defs import Graph
from support.processes import capped, finish, start

HUGE = np.int64([1 << 20, 1 << 20])
TOO_LARGE = "the limit is 256 GiB"
SCRIPT = """
import json, pathlib, sys, numpy as np, tfbridge
outcomes = {}
for path in pathlib.Path(sys.argv[1]).iterdir():
    try:
        outcomes[path.stem] = str(tfbridge.load(path).prune("x:0", "y:0")(np.float32(1)))
    except tfbridge.Error as error:
        outcomes[path.stem] = str(error)
print(json.dumps(outcomes))
"""


def total(g, tensor):
    return g.op("Sum", g.op("Reshape", tensor, g.constant([-1])), g.constant(0))


def sizes_from_host(g, x):
    text = g.op("AsString", g.op("Mul", x, g.constant(np.float32(HUGE))), precision=0)
    return g.op("StringToNumber", text, out_type=np.int64)


def nested(g, x, depth, call):
    f = g.function("f0", a=np.float32)
    f.returns(f.op("Sin", "a"))
    for level in range(1, depth):
        inner, f = f, g.function(f"f{level}", a=np.float32)
        f.returns(call(f, inner, "a"))
    return g.op(f.name, x)


def branch(f, inner, a):
    stop = f.op("Identity", a)
    return f.op("If", stop, [a], Tout=[np.float32], then_branch=inner, else_branch=inner)


def endless(g, x):
    f = g.function("f", a=np.float32)
    f.returns(f.op("PartitionedCall", ["a"], Tout=[np.float32], f=f))
    return g.op("f", x)


def long_range(g, x):
    return g.op("Range", g.constant(0.0), g.op("Mul", x, g.constant(1e13)), g.constant(1.0))


def tiled(g, multiples, x):
    return g.op("Tile", g.op("Fill", g.constant([2, 2]), x), multiples)


GRAPHS = {
    "fill": (lambda g, x: total(g, g.op("Fill", g.constant(HUGE), x)), TOO_LARGE),
    "folded_fill": (lambda g, x: total(g, g.op("Fill", g.constant(HUGE), g.constant(1.0))), TOO_LARGE),
    "host_fill": (lambda g, x: total(g, g.op("Fill", sizes_from_host(g, x), x)), TOO_LARGE),
    "string_fill": (lambda g, x: g.op("Fill", g.constant(HUGE), g.op("AsString", x)), TOO_LARGE),
    "tile": (lambda g, x: total(g, tiled(g, g.constant(HUGE), x)), TOO_LARGE),
    "folded_tile": (lambda g, x: total(g, tiled(g, g.constant(HUGE), g.constant(1.0))), TOO_LARGE),
    "host_tile": (lambda g, x: total(g, tiled(g, sizes_from_host(g, x), x)), TOO_LARGE),
    "range": (lambda g, x: total(g, long_range(g, x)), TOO_LARGE),
    "folded_range": (lambda g, x: total(g, long_range(g, g.constant(1.0))), TOO_LARGE),
    "random": (lambda g, x: total(g, g.op("RandomUniform", g.constant(HUGE), dtype=np.float32)), TOO_LARGE),
    "splat": (lambda g, x: g.constant(np.broadcast_to(np.float32(1), HUGE)), TOO_LARGE),
    "beyond_memory": (lambda g, x: g.op("Fill", g.constant([1 << 17, 1 << 17]), x), "memory"),
    "only_measured": (lambda g, x: g.op("Shape", g.op("Fill", g.constant(HUGE), x)), "1048576, 1048576"),
    "doubling": (lambda g, x: nested(g, x, 40, lambda f, inner, a: f.op(inner.name, f.op(inner.name, a))), "once inlined"),
    "doubling_branches": (lambda g, x: nested(g, x, 40, branch), "once inlined"),
    "recursion": (endless, "too deeply"),
}  # fmt: skip
TEXTS = {
    "alias_chain": (
        "!t0 = i1" + "".join(f"\n!t{n + 1} = tuple<!t{n}>" for n in range(2000)),
        "nest",
    ),
    "alias_doubling": (
        "!t0 = i1" + "".join(f"\n!t{n + 1} = tuple<!t{n}, !t{n}>" for n in range(60)),
        "nest",
    ),
    "regions": ('"tf.A"() ({' * 100_000, "nest"),
    "types": ("func.func private @f(" + "tuple<" * 100_000, "nest"),
}


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    for name, (build, _) in GRAPHS.items():
        g = Graph()
        g.op("Identity", build(g, g.placeholder("x", np.float32, ())), name="y")
        g.write(folder / f"{name}.pb")
    for name, (text, _) in TEXTS.items():
        (folder / f"{name}.mlir").write_text(text)
    (folder / "messages.pbtxt").write_text(
        "node { attr { value { " + "func { attr { value { " * 9999
    )
    member = tarfile.TarInfo("saved_model.pb")
    member.size = 1 << 40
    (folder / "archive.tar").write_bytes(member.tobuf(tarfile.GNU_FORMAT) + bytes(1024))
    prelude = capped(CPU=60, DATA=8 << 30) + "\nimport os; os.environ['TFBRIDGE_CACHE_MB'] = '0'"
    status, out, err = finish(start(folder, prelude=prelude, script=SCRIPT))
    assert status == 0, err
    return json.loads(out)


def test_each_is_refused_at_once(outcomes):
    wanted = {name: words for name, (_, words) in (GRAPHS | TEXTS).items()}
    wanted |= {"messages": "deep", "archive": "expands over 200 times"}
    assert {name: said for name, said in outcomes.items() if wanted[name] not in said} == {}
