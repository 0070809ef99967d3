"""What the passes on variables share."""
