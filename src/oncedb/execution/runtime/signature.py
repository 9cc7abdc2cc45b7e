"""How to call a kernel: what its code assumes, and what goes into each cell of its frame."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import field
from operator import eq
from typing import TYPE_CHECKING, Any

from oncedb.codegen.code import Trap
from oncedb.codegen.jit import MachineCode
from oncedb.columns.vectors import Array, Relation, address
from oncedb.data_classes import dataclass
from oncedb.execution.runtime.results import Results
from oncedb.physical.values import Value

if TYPE_CHECKING:
    from oncedb.execution.runtime.workers import Worker

# The columns of a morsel table. The kernel fills in the worker, and its outputs' counts, after each morsel.
FIRST, END, WORKER = range(3)

Pieces = Iterable[Callable[[], Relation] | None]  # of a streamed table; None for one that is skipped
Align = Callable[[Array], Array]  # moves the ends of morsels


@dataclass(eq=False)
class Signature:
    """A kernel fills it in as it is written."""

    morsel_cell: int
    worker_cell: int
    assumptions: dict[Value[Any], object] = field(default_factory=dict)  # each may presume those before it
    # Arguments, by their cells
    constants: dict[int, int] = field(default_factory=dict)
    integers: list[tuple[int, Value[int]]] = field(default_factory=list)
    words: list[tuple[slice, Value[Sequence[int]]]] = field(default_factory=list)
    addresses: list[tuple[int, Value[Array | None]]] = field(default_factory=list)
    held: list[Array | None] = field(default_factory=list)  # arrays whose addresses are among the constants
    setups: list[Callable[[Worker], None]] = field(default_factory=list)  # for each thread's own memory
    # The source's rows: ranges, or the pieces of a streamed table and the cells for their vectors
    ranges: Value[Array] | None = None
    align: Value[Align] | None = None
    pieces: Value[Pieces] | None = None
    piece_cells: dict[tuple[int, ...], int] = field(default_factory=dict)  # by column, and way into it
    # What it leaves
    output_cells: list[int] = field(default_factory=list)
    counters: dict[object, int] = field(default_factory=dict)  # only if it is written for a profile

    def holds_in(self, results: Results) -> bool:
        return all(map(eq, map(results.__getitem__, self.assumptions), self.assumptions.values()))


@dataclass(frozen=True, eq=False)
class CompiledKernel:
    signature: Signature
    code: MachineCode
    blank_frame: list[int]  # with just the constants
    requests: Sequence[Callable[..., None]]
    traps: Sequence[Trap]
    work: float  # about how many rows of simple work a call takes

    def frame_for(self, results: Results) -> list[int]:
        """The cells that each worker starts with. `results` holds the arrays whose addresses are in them."""
        cells, signature = self.blank_frame.copy(), self.signature
        for cell, integer in signature.integers:
            cells[cell] = results[integer]
        for span, words in signature.words:
            cells[span] = results[words]
        for cell, array in signature.addresses:
            cells[cell] = address(results[array])
        return cells
