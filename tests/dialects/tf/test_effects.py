import pytest
from support.mlir import op_names, transformed

from tfbridge import ir
from tfbridge.dialects import tf
from tfbridge.dialects.tf.op_defs import op_names as all_op_names

HANDLE = ir.Value(ir.TensorType((), tf.resource))
DEFINITIONS = [tf.op_def(name) for name in all_op_names()]


def bare(name, **attributes):
    return ir.Operation(f"tf.{name}", [HANDLE], [HANDLE.type], attributes)


def test_every_op_that_declares_effects_has_them():
    declaring = [each.name for each in DEFINITIONS if each.has_trait("DeclaresEffects")]
    assert len(declaring) > 500
    assert [name for name in declaring if ir.effects_of(bare(name)) is None] == []


def test_every_embedding_load_must_execute():
    loads = [each.name for each in DEFINITIONS if each.name.startswith("LoadTPUEmbedding")]
    assert "LoadTPUEmbeddingADAMParametersGradAccumDebug" in loads
    for name in loads:
        kinds = {effect.kind for effect in ir.effects_of(bare(name))}
        assert kinds == {ir.EffectKind.MUST_EXECUTE, ir.EffectKind.READ}


@pytest.mark.parametrize(
    "name",
    """Assert Print PrintV2 Assign AssignAdd ScatterUpdate NoSuchOp CheckNumerics AssignVariableOp
    ResourceApplyAdam StackPopV2 IteratorGetNext RandomUniform TruncatedNormal While
    StatefulPartitionedCall CollectiveReduceV2""".split(),  # noqa: SIM905
)
def test_ops_that_change_state_stay(name):
    assert not ir.is_removable(bare(name))


@pytest.mark.parametrize("name", ["ReadVariableOp", "VarHandleOp", "LookupTableFindV2", "StackV2"])
def test_reads_and_allocations_may_go(name):
    assert ir.is_removable(bare(name)) and not ir.is_effect_free(bare(name))


def test_stateless_control_flow_is_trusted_only_without_handles():
    assert ir.is_effect_free(ir.Operation("tf.While", attributes={"is_stateless": True}))
    assert ir.effects_of(bare("While", is_stateless=True)) is None


@pytest.mark.parametrize(("attributes", "calls"), [("", 0), ("tf.signature.is_stateful", 2)])
def test_a_legacy_call_has_the_effects_of_a_stateful_callee(attributes, calls):
    text = f"""func.func private @g() attributes {{{attributes}}}
        func.func @f() {{
          "tf.LegacyCall"() {{f = @g}} : () -> ()
          "tf.LegacyCall"() {{f = @g}} : () -> ()
          return
        }}"""
    assert op_names(transformed(text, "cse")).count("tf.LegacyCall") == calls
