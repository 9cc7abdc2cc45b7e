"""Machine code that belongs to no plan, and is called from Python like a function."""

from __future__ import annotations

import array
import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np

from oncedb.caching import cached_property
from oncedb.codegen.code import Code
from oncedb.codegen.jit import MachineCode, compile_kernel
from oncedb.codegen.memory import Pointer
from oncedb.codegen.numbers import Int, Word
from oncedb.columns.vectors import Array, address

SIZES = -(2**40), 2**40  # of an integer argument. Sums of a few then need no more than 64 bits
_LOADS: dict[str, Callable[[Pointer], Pointer | Int | Word]] = {
    "Pointer": Pointer.load_pointer,
    "Word": Pointer.load_word,
    "Int": lambda cell: cell.load_int(8, *SIZES),
}


class Procedure:
    """Decorates a function that writes the code. That is compiled at the first call, and frees the GIL.

    After the `Code`, each parameter is annotated as a `Pointer`, which is given an array or bytes, as an
    `Int` within `SIZES`, or as a `Word`. Both the function and the call return an integer.
    """

    def __init__(self, write: Callable[..., Int]) -> None:
        self._write = write

    @cached_property
    def _compiled(self) -> tuple[MachineCode, list[int]]:
        """Also the cells before the arguments. The last of them gets the result."""
        code = Code()
        result = code.new_cells()
        kinds = list(self._write.__annotations__.values())[1:-1]
        arguments = [_LOADS[kind](code.cell(code.new_cells())) for kind in kinds]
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

    @cached_property
    def entry(self) -> int:
        """Its address, which other generated code must take as an argument, since that is cached."""
        call: Any = self._compiled[0].call
        return ctypes.cast(call, ctypes.c_void_p).value or 0

    def call_at(self, entry: Pointer, *arguments: Pointer | Int | Word) -> Int:
        """A call in generated code."""
        code, first = entry.code, len(self._compiled[1])
        frame = code.stack(8 * (first + len(arguments)))
        for cell, each in enumerate(arguments, first):
            (frame + 8 * cell).store(each.word() if isinstance(each, Int) else each)
        code.assembly.value(f"call i32 {entry.ref}(ptr {frame.ref})")
        return (frame + 8 * (first - 1)).load_int(8, *SIZES)
