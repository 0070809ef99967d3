"""Passes on `tf_executor` graphs and islands."""
