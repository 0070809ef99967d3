"""Products, decompositions and solves."""
