"""The pipeline that picks data formats for a GPU's convolutions."""

from tfbridge.ir import pipeline
from tfbridge.passes.optimize.layout.formats import check_forced_format


@pipeline("tf-layout-optimization")
def layout_optimization(
    *, force_data_format: str = "", skip_fold_transpose_in_ops: bool = False
) -> list[str]:
    """Assigns layouts, then moves the transposes both ways so that most of them cancel."""
    check_forced_format(force_data_format)
    folding = f"fold-transpose-in-ops={not skip_fold_transpose_in_ops}"
    return [
        f"tf-layout-assignment{{force-data-format={force_data_format}}}",
        f"tf-move-transposes{{direction=begin {folding}}}",
        f"tf-move-transposes{{direction=end {folding}}}",
    ]
