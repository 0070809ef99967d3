"""Tuning a function for the general tier, whose shapes stay open."""

from tfbridge.ir import pipeline


@pipeline("tfbridge-tune-general")
def tune_general(*, vector_bits: int = 0) -> list[str]:
    """Chooses the forms that the executor runs fastest, and sets the work on weights aside.

    With `vector-bits`, the heavy work goes to our microkernels, which only tfbridge can run.
    """
    microkernel_forms = [
        "tf-einsum",
        "tfbridge-flatten-volumes",
        "tfbridge-flatten-products",
        "tfbridge-cancel-layout-changes",
        "tfbridge-simplify-open-shapes",
        "cse",
        "tfbridge-hoist-strides",
        "tfbridge-split-transposed-convolutions",
        "tfbridge-pack-weights",
        f"tfbridge-form-layers{{vector-bits={vector_bits}}}",
        "tfbridge-fuse-elementwise",
        "tfbridge-form-pools",
    ]
    return [
        "tfbridge-fold-batch-norm",
        *(microkernel_forms if vector_bits else []),
        "tfbridge-cancel-layout-changes",
        "tfbridge-split-preparation",
    ]
