"""Machine code that belongs to no plan, and is called from Python like a function."""

from __future__ import annotations

import array
from collections.abc import Callable

import numpy as np

from oncedb.caching import cached_property
from oncedb.codegen.code import Code
from oncedb.codegen.jit import MachineCode, compile_kernel
from oncedb.codegen.memory import Pointer
from oncedb.codegen.numbers import Int
from oncedb.columns.vectors import Array, address

SIZES = -(2**40), 2**40  # of an integer argument. Sums of a few then need no more than 64 bits


class Procedure:
    """Decorates a function that writes the code. That is compiled at the first call, and frees the GIL.

    After the `Code`, each parameter is annotated as a `Pointer`, which is given an array or bytes, or as an
    `Int` within `SIZES`. Both the function and the call return an integer.
    """

    def __init__(self, write: Callable[..., Int]) -> None:
        self._write = write

    @cached_property
    def _compiled(self) -> tuple[MachineCode, list[int]]:
        """Also the cells before the arguments. The last of them gets the result."""
        code = Code()
        result = code.new_cells()
        arguments: list[Pointer | Int] = []
        for kind in list(self._write.__annotations__.values())[1:-1]:
            cell = code.cell(code.new_cells())
            arguments.append(cell.load_pointer() if kind == "Pointer" else cell.load_int(8, *SIZES))
        value = self._write(code, *arguments)
        code.cell(result).store(value.word())
        return compile_kernel(code.finish(), optimize=True), [0] * (result + 1)

    def __call__(self, *arguments: Array | bytes | int) -> int:
        code, cells = self._compiled
        frame = array.array("q", cells)
        for each in arguments:
            given = np.frombuffer(each, np.uint8) if isinstance(each, bytes) else each
            frame.append(address(given) if isinstance(given, np.ndarray) else given)
        code.call(frame.buffer_info()[0])
        return frame[len(cells) - 1]
