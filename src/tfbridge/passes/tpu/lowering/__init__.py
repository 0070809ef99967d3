"""From clusters to the ops that compile and execute TPU programs."""
