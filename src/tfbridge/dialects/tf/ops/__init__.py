"""Behaviour by family of ops: each op's verifier, shape rule, evaluator and folders together."""
