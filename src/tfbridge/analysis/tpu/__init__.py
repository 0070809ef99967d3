"""What the bridge's passes and the executor both know of TPU ops."""
