"""Before and after the bridge: what lets a graph for TPUs run on any XLA devices."""
