"""Machine code of our own for the CPU: layers, products, pools and fused elementwise ops.

Sizes are operands, so LLVM compiles each kernel once for a processor, whatever the model and its
shapes. `code/` writes the kernels, and `calls/` runs them on arrays for the general tier. XLA's
programs call the kernel for layers too.
"""
