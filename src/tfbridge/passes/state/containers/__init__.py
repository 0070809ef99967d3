"""What the passes on tensor lists, TensorArrays and stacks share."""
