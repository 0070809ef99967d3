"""StableHLO for several devices: replicas by hand, and the cores of each by Shardy."""
