"""The steps that turn TF1 dataflow into nested regions: guards, branches and frames."""
