"""Programs that span several devices or processes, or that call their host."""
