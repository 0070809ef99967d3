"""The ops that use the embedding hardware of a TPU."""
