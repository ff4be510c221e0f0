"""How a kernel is declared, compiled and called.

A kernel is a Python function over numbers and shaped views of memory, which neither allocates nor raises:

    class Latch(Record):
        on: float
        rows: float

    @kernel
    def count(limits: Array[F64, "rules"], state: Array[Latch, "rules"], level: float) -> None:
        for rule, latch in enumerate(state):
            latch.rows += level > limits[rule]

A view has `len`, iteration, and whole-number indices that count from 0; a record has its fields. Assigning
one view to another of the same layout copies it, and `view[index] = number` fills that part. There are no
slices. Shapes are checked against the annotations when a kernel is bound. Compiled code checks no index, so a
stage checks those it is given.
"""

from tuyere.kernels.calling import KERNELS, BoundKernel, Kernel, Window, kernel
from tuyere.kernels.layout import F32, F64, I8, I32, I64, Array, Record, ShapeError, cells_of
from tuyere.kernels.signature import inline

__all__ = [
    "F32",
    "F64",
    "I8",
    "I32",
    "I64",
    "KERNELS",
    "Array",
    "BoundKernel",
    "Kernel",
    "Record",
    "ShapeError",
    "Window",
    "cells_of",
    "inline",
    "kernel",
]
