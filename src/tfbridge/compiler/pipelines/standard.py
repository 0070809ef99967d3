"""TensorFlow's standard pipeline, which keeps a module in the executor dialect."""

from tfbridge.ir import pipeline


@pipeline("tf-standard-pipeline")
def standard_pipeline(
    *,
    enable_inliner: bool = False,
    form_clusters: bool = False,
    enable_stablehlo_shape_propagation: bool = False,
) -> list[str]:
    """The clean-up after import that suits any target: prune, coarsen, infer shapes, fold, CSE."""
    return [
        "tf-executor-graph-pruning",
        "tf-executor-island-coarsening",
        "tfbridge-pin-islands",
        "tf-materialize-passthrough-op",
        *(["tf-device-cluster-formation"] if form_clusters else []),
        "canonicalize",
        f"tf-shape-inference{{enable-stablehlo-propagation={enable_stablehlo_shape_propagation}}}",
        *(["inline"] if enable_inliner else []),
        "symbol-dce",
        "tf-optimize",
        "cse",
        "tfbridge-unpin-islands",
    ]
