"""From the bridge's clusters to one function that every device runs."""
