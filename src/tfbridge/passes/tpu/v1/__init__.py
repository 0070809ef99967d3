"""Finding the TPU computations of a V1 graph, so that the bridge can run on them alone."""
