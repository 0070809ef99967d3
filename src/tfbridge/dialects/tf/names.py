"""The `tf.*` attributes that formats, analyses and passes agree on, and two special names."""

# On a module
VERSIONS = "tf.versions"

# On a function
ENTRY_FUNCTION = "tf.entry_function"
GRADIENT = "tf.gradient"
"""The function that gives its gradient: a symbol, or only its name if it was not imported."""
IS_STATEFUL = "tf.signature.is_stateful"
"""Without it, a PartitionedCall of the function is taken for pure."""
NO_INLINE = "tf._noinline"

# On an op
GRADIENT_OVERRIDE = "_gradient_op_type"
"""The name of the registered gradient that replaces its own."""
GRADIENT_FUNCTION = "_gradient_function"
"""The function of the library that computes that gradient, by name."""
GRADIENT_CAPTURES = "_gradient_captures"
"""How many of its last operands are there only for that function."""
GRADIENT_TARGETS = "_gradient_targets"
"""The numbers of the operands whose gradients that function returns."""

# On a function's arguments and results
ALIASING_OUTPUT = "tf.aliasing_output"
DEVICE = "tf.device"
RESOURCE_ID = "tf._resource_arg_unique_id"

MAIN = "main"
"""The function that stands for the graph itself."""
ANONYMOUS = "cd2c89b7-88b7-44c8-ad83-06c2a9158347"
"""The `shared_name` of a resource that is shared with nothing."""
