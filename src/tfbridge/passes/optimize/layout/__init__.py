"""Choosing between NHWC and NCHW, and cancelling the transposes that the choice costs."""
