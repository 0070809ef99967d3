"""The kernels and their threads, written as LLVM IR. Only a cold cache imports this."""
