from tfbridge.dialects import tf_executor
from tfbridge.ir import Builder, Operation, function_pass


@function_pass("tf-executor-split-into-island-per-op")
def split_into_island_per_op(function: Operation) -> None:
    """Gives each op its own island, without ordering their effects.

    Run tf-executor-update-control-dependencies afterwards.
    """
    for island in function.walk(tf_executor.ISLAND):
        split_island(island)


def split_island(island: Operation) -> None:
    """Each new island has all the control edges of the old one, and there are none among them."""
    ops = island.body.without_terminator
    if not ops:
        fill_empty_island(island)
    elif tf_executor.wrapped_op(island) is None:
        b = Builder.before(island)
        controls = [tf_executor.wrap(b, op, island.operands).results[-1] for op in ops]
        old = island.results[-1]
        for user in old.users:
            user.set_operands([value for value in user.operands if value is not old] + controls)
        island.replace([*island.body.terminator.operands, old])


def fill_empty_island(island: Operation) -> None:
    """Gives it the op that does nothing but forward what it yields."""
    end = island.body.terminator
    name = {0: "tf.NoOp", 1: "tf.Identity"}.get(len(end.operands), "tf.IdentityN")
    b = Builder(island.body, end, island.location)
    end.set_operands(b.create(name, end.operands, end.operand_types).results)
