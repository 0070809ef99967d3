"""The steps of the bridge that only TPUs need."""
