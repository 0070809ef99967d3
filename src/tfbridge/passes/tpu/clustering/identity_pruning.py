"""Copy propagation within clusters."""

from tfbridge.dialects import tf_device
from tfbridge.dialects.tf import calls, traits
from tfbridge.ir import Operation, module_pass


@module_pass("tf-tpu-identity-pruning")
def tpu_identity_pruning(module: Operation) -> None:
    """Bypasses Identity and IdentityN in clusters, and in the functions that they reach."""
    for op in calls.reached_ops(module.walk(tf_device.CLUSTER), set()):
        if op.name in traits.PLAIN_IDENTITY and _users_accept_operands(op):
            op.replace(list(op.operands))


def _users_accept_operands(identity: Operation) -> bool:
    """Only `tf` ops take a value whose type is stated more or less exactly than before."""
    same = identity.operand_types == identity.result_types
    return same or all(user.spec.dialect == "tf" for user in identity.users)
