"""From ops marked for a TPU to clusters, with the shardings of their inputs and outputs."""
