"""Passes that keep results and make programs faster."""
