"""Where this interpreter keeps the parts of tuples and arrays that the launcher reads.

Asking for an array's address from Python takes longer than a small kernel does. These are the
offsets that C's `PyTuple_GET_SIZE`, `PyTuple_GET_ITEM` and `PyArray_DATA` compile to.
"""

TUPLE_LENGTH = ARRAY_DATA = object.__basicsize__
TUPLE_ITEMS = tuple.__basicsize__
