import os
import subprocess
import sys

import pytest
from support.mlir import opt

from tfbridge import Error, ir

SUM = """func.func @f() -> tensor<i32> {
  %0 = "tf.Const"() {value = dense<2> : tensor<i32>} : () -> tensor<i32>
  %1 = "tf.AddV2"(%0, %0) : (tensor<i32>, tensor<i32>) -> tensor<i32>
  return %1 : tensor<i32>
}
"""
BAD = "func.func @f() -> i32 {\n  return\n}\n"


@pytest.mark.parametrize(
    "flags",
    [
        ["-canonicalize"],
        ["--canonicalize=top-down=false max-iterations=3"],
        ["-pass-pipeline=builtin.module(func.func(canonicalize{test-convergence}, cse))"],
        ["--pass-pipeline", "canonicalize", "-"],
    ],
)
def test_ways_to_name_a_pass(command, flags):
    status, out, err = command("opt", *flags, stdin=SUM)
    assert (status, err) == (0, "")
    assert "dense<4>" in out and "AddV2" not in out


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["-canonicalise"], "did you mean '-canonicalize'?"),
        (["-split-input-files"], "did you mean '-split-input-file'?"),
        (["-canonicalize=topdown=1"], "did you mean 'top-down'?"),
        (["-canonicalize=max-iterations=many"], "takes an integer"),
        (["-pass-pipeline=builtin.module(cse"], "closing parenthesis"),
        (["-pass-pipeline=func.func(inline)"], "works on a whole module"),
        (["-cse", "-pass-pipeline=cse"], "cannot go with -pass-pipeline"),
        (["missing.mlir"], "cannot read missing.mlir"),
        (["-o"], "needs a value"),
    ],
)
def test_mistakes_on_the_command_line(command, flags, words):
    status, _, err = command("opt", *flags, stdin=SUM)
    assert status == 1 and words in err


def test_an_error_quotes_its_line(command):
    lines = command("opt", stdin=BAD).err.splitlines()
    assert lines[0].startswith("<stdin>:2:3: error: 'func.return' returns ()")
    assert lines[1:] == ["  return", "  ^"]


def test_a_failure_leaves_the_output_file_as_it_was(command, tmp_path):
    output = tmp_path / "out.mlir"
    assert command("opt", "-o", output, stdin=SUM).status == 0
    assert command("opt", "-o", output, stdin=BAD).status == 1
    assert output.read_text() == opt(SUM)
    assert list(tmp_path.iterdir()) == [output]


def test_parts_are_separate_and_keep_their_line_numbers(command):
    status, out, err = command(
        "opt", "-split-input-file", stdin=f"{SUM}// -----\n{BAD}// -----\n{SUM}"
    )
    assert (status, out.count("func.func @f")) == (1, 2)
    assert err.startswith("<stdin>:8:3: error")


@pytest.mark.parametrize(
    ("comment", "complaint"),
    [
        ("// expected-error@+1 {{promises (i32)}}", ""),
        ("// expected-error-re@below {{returns {{.*}}, but}}", ""),
        ("// expected-error@+1 {{something else}}", "unexpected error"),
        ("// expected-error-re@+1 {{a {{(}} b}}", "regular expression is not valid"),
        ("// expected-error {{promises}}", 'no error came that says "promises"'),
    ],
)
def test_verify_diagnostics(command, comment, complaint):
    status, _, err = command(
        "opt", "-verify-diagnostics", stdin=BAD.replace("{\n", f"{{\n{comment}\n")
    )
    assert status == bool(complaint) and complaint in err and bool(err) == bool(complaint)


def test_unknown_dialects_need_a_flag(command):
    text = '"other.op"() : () -> !other.thing<3>'
    assert "-allow-unregistered-dialect" in command("opt", stdin=text).err
    assert text in command("opt", "-allow-unregistered-dialect", stdin=text).out


def test_printing_options(command):
    assert '"func.return"' in command("opt", "-mlir-print-op-generic", stdin=SUM).out
    assert 'loc("<stdin>":3:8)' in command("opt", "-mlir-print-debuginfo", stdin=SUM).out
    flags = (
        "-canonicalize",
        "-cse",
        "-mlir-print-ir-before=cse",
        "-mlir-print-ir-after-all",
        "-mlir-timing",
    )
    err = command("opt", *flags, stdin=SUM).err
    titles = [line.split()[4:6] for line in err.splitlines() if "IR Dump" in line]
    assert titles == [["After", "canonicalize"], ["Before", "cse"], ["After", "cse"]]
    assert [line.split()[-1] for line in err.splitlines()[-5:]] == [
        "(parse)",
        "canonicalize",
        "cse",
        "(print)",
        "total",
    ]


def test_text_as_windows_saves_it(command):
    text = SUM.rstrip().replace("\n", "\r\n")
    assert command("opt", stdin=text.encode("utf-8-sig")).out == opt(SUM)
    assert "is not UTF-8 text: line 1" in command("opt", stdin=text.encode("utf-16")).err


def test_help_lists_passes_with_their_options(command):
    out = command("opt", "--help").out
    assert "-tf-shape-inference" in out and "allow-partial-conversion=false" in out


def test_a_pass_of_ones_own(command):
    @ir.function_pass("test-tag")
    def tag(function, *, label="none", sizes=()):
        """Tags functions."""
        function.attributes["test.tag"] = f"{label} {'+'.join(sizes)}"

    assert (
        'test.tag = "a b 1+2"' in command("opt", '-test-tag=label="a b" sizes=1,2', stdin=SUM).out
    )
    with pytest.raises(Error, match="is taken by"):
        ir.function_pass("test-tag")(lambda function: None)


def run_python(code, *paths):
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([*map(str, paths), *sys.path])}
    return subprocess.run(
        [sys.executable, "-c", code],
        input=SUM,
        env=environment,
        capture_output=True,
        text=True,
        check=True,
    ).stdout


def test_a_pass_from_an_entry_point(tmp_path):
    (tmp_path / "plug.py").write_text(
        "from tfbridge import ir\n"
        "ir.module_pass('plug-in')(lambda module: module.attributes.update({'plug.ran': True}))"
    )
    (info := tmp_path / "plug-1.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: plug\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[tfbridge.passes]\nplug = plug\n")
    assert "plug.ran = true" in run_python(
        "from tfbridge import cli; cli.main(['opt', '-plug-in'])", tmp_path
    )


def test_opt_starts_without_the_heavy_libraries():
    code = "import sys; from tfbridge import cli; cli.main(['opt', '-canonicalize']); print(*sys.modules)"
    assert not {"jax", "ml_dtypes", "google.protobuf"} & set(run_python(code).split())
