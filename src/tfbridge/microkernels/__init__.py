"""Machine code of our own for a model's layers, which XLA's programs call on the CPU.

XLA's convolutions and products rearrange the weights on every call, and leave bias and activation
to a second pass over memory. This code reads weights that were packed at load, and finishes each
tile in registers. LLVM compiles it once for a processor, whatever the shapes.
"""
