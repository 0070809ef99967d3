"""Host kernels, a file for each family of ops. All are imported when the first is needed."""
