"""Passes are given forms that no pipeline gives them. Each must do its job or say why not."""

import contextlib

import pytest
from support.flow import expand
from support.forms import FORMS, in_form
from support.mlir import assert_rejected, op_names, transformed

from tfbridge import Error, ir
from tfbridge.dialects import func
from tfbridge.dialects.tf.names import ANONYMOUS
from tfbridge.ir.passes import all_passes
from tfbridge.ir.verification import verify
from tfbridge.reports.checking.checker import Checker
from tfbridge.reports.checking.samples import Samples

PROMOTE_HANDLES = "tf-promote-var-handles-to-args"
INLINE = "tf-functional-control-flow-to-regions,inline"


@pytest.mark.parametrize("form", FORMS)
def test_no_pass_leaves_a_module_that_fails_verification(form):
    original, invalid = in_form(form), {}
    for each in all_passes():
        module = original.clone()
        with contextlib.suppress(Error):
            ir.run_pipeline(module, each.flag, verify_each=False)
            try:
                verify(module)
            except Error as error:
                invalid[each.flag] = str(error)
    assert not invalid


@pytest.mark.parametrize(
    ("form", "passes"),
    [
        ("functions", PROMOTE_HANDLES),
        ("saved-model", f"{INLINE},{PROMOTE_HANDLES}"),
        ("islands", "tfbridge-lift-weights"),
        ("tpu-island", "tfbridge-settle-variables"),
        ("tpu-island", "tf-executor-tpu-v1-island-outlining,canonicalize"),
        ("cf", "tfbridge-settle-variables"),
        ("scf", "tfbridge-settle-variables"),
        ("cf", "tfbridge-raise,tfbridge-flatten"),
        ("regions", "xla-legalize-tf-with-tf2xla"),
    ],
)
def test_results_stay(form, passes):
    module = in_form(form)
    checker = Checker(module, Samples())
    ir.run_pipeline(module, passes, instruments=[checker.around])
    assert checker.checked == checker.passes


@pytest.mark.parametrize(
    ("form", "passes", "advice"),
    [
        ("cf", "tfbridge-flatten", "run tfbridge-raise first"),
        ("scf", "tfbridge-flatten", "run tfbridge-raise first"),
        ("launches", "tfbridge-flatten", "run tfbridge-raise first"),
        ("saved-model", "tfbridge-flatten", "run tfbridge-promote-global-tensors first"),
        ("islands", "tf-promote-resources-to-args", "run tf-functional-control-flow-to-regions"),
        ("functions", "tf-promote-resources-to-args", "looks up 'v', which its caller @main uses"),
    ],
)
def test_refusals_say_what_to_run(form, passes, advice):
    assert_rejected(ir.to_text(in_form(form)), advice, passes)


@pytest.mark.parametrize("form", ["islands", "cf", "scf", "launches", "saved-model"])
def test_every_form_lowers_to_stablehlo(form):
    module = in_form(form)
    ir.run_pipeline(module, "tf-to-hlo-pipeline")
    assert {name.partition(".")[0] for name in op_names(module)} == {"func", "stablehlo"}


def test_an_outlined_tpu_island_keeps_its_write():
    module = in_form("tpu-island")
    ir.run_pipeline(
        module,
        "tf-executor-tpu-v1-island-outlining,tf-executor-to-functional-conversion,canonicalize",
    )
    names = op_names(func.main_of(module))
    assert names.index("tf.PartitionedCall") < names.index("tf.ReadVariableOp")


def test_only_handles_of_one_variable_share_an_argument():
    handles = [("", "v"), ("other", "v"), ("localhost", "v"), ("", ANONYMOUS), ("", ANONYMOUS)]
    lines = "\n".join(
        f'%{n} = "tf.VarHandleOp"() {{container = "{c}", shared_name = "{name}"}} : () -> var<f32>'
        for n, (c, name) in enumerate(handles)
    )
    module = transformed(expand(f"func.func @main() {{ {lines}\n return }}"), PROMOTE_HANDLES)
    assert len(func.main_of(module).body.arguments) == 2
    assert op_names(module).count("tf.VarHandleOp") == 2
