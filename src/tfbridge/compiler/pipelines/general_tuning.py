"""Tuning a function for the general tier, whose shapes stay open."""

from tfbridge.ir import pipeline


@pipeline("tfbridge-tune-general")
def tune_general(*, vector_bits: int = 0) -> list[str]:
    """Chooses the forms that the executor runs fastest, and sets the work on weights aside.

    With `vector-bits`, the heavy work goes to our microkernels, which only tfbridge can run.
    """
    before_folding = [
        "tf-einsum",
        "tfbridge-dilate-convolutions",
        "tfbridge-move-channels-last",
        "tfbridge-widen-halves",
    ]
    microkernel_forms = [
        "tfbridge-flatten-products",
        "tfbridge-cancel-layout-changes",
        "tfbridge-simplify-open-shapes",
        "cse",
        "tfbridge-sink-reshapes",
        "tfbridge-hoist-strides",
        "tfbridge-form-resamplings",
        "tfbridge-pack-weights",
        f"tfbridge-form-layers{{vector-bits={vector_bits}}}",
        "tfbridge-form-pools",
        "tfbridge-fuse-elementwise",
        "tfbridge-fuse-attention",
        "tfbridge-form-selects",
        "tfbridge-place-concatenations",
    ]
    return [
        *(before_folding if vector_bits else []),
        "tfbridge-fold-batch-norm",
        *(microkernel_forms if vector_bits else []),
        "tfbridge-cancel-layout-changes",
        "tfbridge-split-preparation",
    ]
