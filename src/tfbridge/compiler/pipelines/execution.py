"""From an imported graph to StableHLO. `run`, `compile` and `load` go through these in order."""

from tfbridge.ir import pipeline


@pipeline("tfbridge-inline-graph")
def inline_graph(
    *, allow_partial_conversion: bool = False, keep_gradient_marks: bool = False
) -> list[str]:
    """Makes an imported graph one function with regions, in which every node is still an op."""
    partial = f"{{allow-partial-conversion={allow_partial_conversion}}}"
    return [
        "tfbridge-call-host-functions",
        "tf-executor-graph-pruning",
        "tfbridge-alias-references",
        f"tf-functionalize-control-flow{partial}",
        f"tf-executor-to-functional-conversion{partial}",
        "tf-functional-control-flow-to-regions",
        "tfbridge-for-to-while",
        "tfbridge-call-batch-functions",
        *(["tfbridge-mark-gradients"] if keep_gradient_marks else []),
        "inline{force default-pipeline=}",
    ]


@pipeline("tfbridge-flatten")
def flatten(*, keep_gradient_marks: bool = False) -> list[str]:
    """Makes an imported graph one function of plain ops, whatever the shapes of its inputs.

    Control flow has regions, and variables are arguments and results.
    """
    return [
        f"tfbridge-inline-graph{{keep-gradient-marks={keep_gradient_marks}}}",
        "tfbridge-open-computations",
        "tf-drop-while-shape-invariant",
        "tfbridge-references-to-resources",
        f"tfbridge-forward-identities{{keep-gradient-marks={keep_gradient_marks}}}",
        "tfbridge-choose-device-branches",
        "tfbridge-optionals-to-lists",
        "tfbridge-seed-random-ops",
        "tfbridge-settle-variables",
        "tf-stack-ops-decomposition{strict}",
        "tf-tensor-array-ops-decomposition{strict}",
        "tf-device-decompose-resource-ops{strict}",
        *(["tfbridge-mark-variable-writes"] if keep_gradient_marks else []),
        "tf-promote-resources-to-args{strict}",
        "tfbridge-dynamic-indexing",
        "tfbridge-mask-reduced-searches",
        "symbol-dce",
        "tfbridge-dce",
    ]


@pipeline("tfbridge-specialize")
def specialize(*, platform: str = "cpu", open_sizes: bool = False) -> list[str]:
    """Makes every shape static, once the arguments' are.

    With `open-sizes` they need not be, since the function is to be traced on symbolic sizes.
    """
    # XLA folds what is left in the one compilation that follows, not in one for each op.
    canonicalize = "canonicalize{keep-values jax-kernels=false}"
    return [
        f"tfbridge-set-platform{{platform={platform}}}",
        "tf-shape-inference{strict}",
        *([canonicalize, "tfbridge-presize-lists"] if open_sizes else []),
        f"tf-tensor-list-ops-decomposition{{strict open-sizes={open_sizes}}}",
        "tfbridge-unroll-dynamic-loops",
        canonicalize,
        "cse",
        "tfbridge-prove-assumptions",
    ]


@pipeline("tfbridge-tune")
def tune(*, platform: str = "", vector_bits: int = 0) -> list[str]:
    """Chooses the forms that run fastest on `platform`, and sets the work on weights aside.

    With `vector-bits`, layers on the CPU call our microkernel, which only tfbridge can run.
    """
    cpu_forms = [
        "tf-einsum",
        "tfbridge-flatten-products",
        "tfbridge-cancel-layout-changes",
        "cse",
        "tfbridge-hoist-strides",
        "tfbridge-split-transposed-convolutions",
        "tfbridge-merge-products",
        "tfbridge-pack-weights",
        *([f"tfbridge-fuse-layers{{vector-bits={vector_bits}}}"] if vector_bits else []),
        "tfbridge-depthwise-to-shifts",
        "tfbridge-pointwise-to-dot",
        "tfbridge-pools-to-shifts",
    ]
    return [
        "tfbridge-fold-batch-norm",
        *(cpu_forms if platform == "cpu" else []),
        "tfbridge-cancel-layout-changes",
        "tfbridge-split-preparation",
    ]


@pipeline("tfbridge-lower")
def lower(*, prefer_tf2xla: bool = False, keep_checks: bool = False) -> list[str]:
    """Lowers to what XLA compiles. CHLO's special functions stay, as XLA has its own for them."""
    options = f"prefer-tf2xla={prefer_tf2xla} keep-checks={keep_checks}"
    return [
        "tfbridge-fence-simplifications",
        f"xla-legalize-tf{{use-tf2xla-fallback legalize-chlo=false static-only {options}}}",
        "tfbridge-expand-broadcasts",
        "tfbridge-crop-convolutions",
    ]
