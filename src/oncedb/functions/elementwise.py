"""Runs a function's generated code over a vector, outside any query: for the members of lists and structs."""

from __future__ import annotations

import functools

import numpy as np

from oncedb.codegen import Bool, Code, Float, Int, SqlValue
from oncedb.codegen.code import DONE
from oncedb.codegen.jit import MachineCode, compile_kernel
from oncedb.codegen.sqlvalue import Data
from oncedb.columns.integers import flat_dtype, resized
from oncedb.columns.vectors import Flat, address, allocate
from oncedb.datatypes.types import Form
from oncedb.functions.registry import Emit
from oncedb.plan.expressions import Call

_ARGUMENTS = 4  # the number of rows, and the addresses of the input, the output and the validity of both


def map_flat(emit: Emit, call: Call, vector: Flat) -> Flat:
    """The call takes and gives one fixed-width value, and never fails."""
    kernel, first_cell, cells = _compiled(emit, call)
    source = resized(vector.data, flat_dtype(vector.type))
    result = allocate(len(vector), flat_dtype(call.type))
    valid = allocate(len(vector), np.uint8)
    valid[:] = 1 if vector.valid is None else vector.valid
    frame = np.zeros(cells, np.int64)
    frame[first_cell : first_cell + _ARGUMENTS] = len(vector), *map(address, (source, result, valid))
    status = kernel.call(address(frame))
    assert status == DONE
    return Flat(call.type, result, valid)


@functools.lru_cache(maxsize=128)
def _compiled(emit: Emit, call: Call) -> tuple[MachineCode, int, int]:
    code, type = Code(), call.args[0].type
    first_cell = code.new_cells(_ARGUMENTS)
    sources, results, validity = (code.cell(first_cell + n).load_pointer() for n in (1, 2, 3))
    with code.count(0, code.cell(first_cell).load_int(8, 0, 2**48)) as row:
        width = flat_dtype(type).itemsize
        source = sources + row * width
        data: Data = (
            source.load_float(width) if type.form is Form.FLOAT else source.load_int(width, *type.bounds)
        )
        if isinstance(data, Int) and type.form is Form.BOOL:
            data = data > 0
        value = emit(code, call, [SqlValue(type, data, (validity + row).load_int(1) > 0)])
        width, data = flat_dtype(call.type).itemsize, value.or_zero()
        if isinstance(data, Float):
            (results + row * width).store(data)
        else:
            assert isinstance(data, Int | Bool)
            (results + row * width).store_int(width, data.to_int() if isinstance(data, Bool) else data)
        (validity + row).store_int(1, value.valid.to_int())
    return compile_kernel(code.finish(), optimize=True), first_cell, code.cells
