"""Resizing, warping and recolouring images, and the boxes on them."""
