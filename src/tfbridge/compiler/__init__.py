"""The pipelines, and the driver that takes a function through them."""
