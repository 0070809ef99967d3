"""Behaviour by family of ops: each op's verifier, shape rule and folders together."""
