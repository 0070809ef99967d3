"""From an imported model to StableHLO, in one flag."""

from tfbridge.ir import pipeline


@pipeline("tf-to-hlo-pipeline")
def tf_to_hlo(*, platform: str = "cpu") -> list[str]:
    """Lowers what `translate` makes of a SavedModel or a graph to StableHLO, with its open sizes.

    Each exported function stays. A variable that is neither written nor exported becomes a
    constant; the others become arguments and results. Assertions and checks of values are dropped.
    """
    return [
        "tfbridge-raise-control-flow",
        "tfbridge-dissolve-device-ops",
        "tfbridge-inline-graph",
        "symbol-dce",
        "tf-drop-while-shape-invariant",
        "tfbridge-references-to-resources",
        "tfbridge-forward-identities",
        "tfbridge-choose-device-branches",
        "tfbridge-optionals-to-lists",
        "tfbridge-seed-random-ops",
        "tf-stack-ops-decomposition{strict}",
        "tf-tensor-array-ops-decomposition{strict}",
        "tf-device-decompose-resource-ops{strict}",
        "tf-saved-model-optimize-global-tensors",
        "tf-saved-model-freeze-global-tensors{allow-mutable-tensors}",
        "tfbridge-promote-global-tensors",
        "tfbridge-dynamic-indexing",
        "tfbridge-mask-reduced-searches",
        "tfbridge-dce",
        f"tfbridge-specialize{{platform={platform} open-sizes}}",
        "tfbridge-refuse-assumptions",
        "tfbridge-fence-simplifications",
        "symbol-dce",
        "xla-legalize-tf{use-tf2xla-fallback}",
        "tf-shape-inference{jax-kernels=false}",
        "cse",
        "symbol-dce",
    ]
