"""A kernel under construction: constants, variables, control flow, and its ties to Python.

A kernel takes one argument, its frame: an array of 64-bit cells that holds its arguments and its
thread's state. It returns `DONE`, `STOPPED`, or `FIRST_TRAP` plus the number of one of its traps.
"""

from __future__ import annotations

import builtins
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from oncedb.codegen.assembly import FRAME, AppendingTo, Assembly, Block
from oncedb.codegen.memory import Pointer
from oncedb.codegen.numbers import Bool, Float, Generated, Int, ScalarOnly, Word
from oncedb.codegen.text import MAX_LENGTH, Bytes
from oncedb.data_classes import dataclass
from oncedb.datatypes.types import SqlType
from oncedb.errors import Error, OutOfRangeError

if TYPE_CHECKING:
    from oncedb.codegen.sqlvalue import SqlValue

G = TypeVar("G", bound=Generated)
V = TypeVar("V", bound=Generated | Bytes)

DONE, STOPPED, FIRST_TRAP = range(3)

# The cells that every frame starts with. A trap leaves up to three values, of two cells each.
HOST, REQUEST, AMOUNT, TRAP_VALUES = range(4)
GRANTED = -1  # which the host leaves in place of the request
_FIRST_FREE_CELL = TRAP_VALUES + 6
MAX_COUNT = 2**46


@dataclass(frozen=True)
class Trap:
    """An error that a kernel may return; `message` has a `{}` for each value."""

    error: type[Error]
    message: str
    types: tuple[SqlType, ...]


class _Discarded(Exception):
    pass


class Variable(Generic[G]):
    """A mutable value. It has the type, and an integer has the range, of `like`."""

    def __init__(self, address: Pointer, like: G) -> None:
        self.address, self._like = address, like

    @property
    def value(self) -> G:
        return self.address.load(self._like)

    @value.setter
    def value(self, value: G) -> None:
        self.address.store(self._like.renamed(value.shaped(self._like)))


class Junction:
    """A point that several paths jump forward to, each bringing values of the same kinds."""

    def __init__(self, code: Code) -> None:
        self._assembly = code.assembly
        self._block = code.assembly.new_block()
        self._arrivals: list[tuple[Block, tuple[Any, ...]]] = []

    def arrive(self, *values: Generated | Bytes) -> None:
        self._arrivals.append((self._assembly.block, values))
        self._assembly.jump(self._block)

    def finish(self, value: V) -> V:
        """Arrives for the last time, and goes on from the junction with the value of the path taken."""
        merged: V = self.finish_all(value)[0]
        return merged

    def finish_all(self, *values: Generated | Bytes) -> list[Any]:
        self._arrivals.append((self._assembly.block, values))
        self._assembly.jump(self._block, self._block)
        return [self._merge(column) for column in zip(*(values for _, values in self._arrivals), strict=True)]

    def _merge(self, values: tuple[Any, ...]) -> Generated | Bytes:
        if isinstance(values[0], Bytes):
            parts: list[Any] = [
                self._merge(tuple(getattr(v, name) for v in values)) for name in ("start", "length")
            ]
            return Bytes(*parts)
        like: Generated = values[0]
        if all(value.ref == like.ref and not like.ref.startswith("%") for value in values):
            return like
        for value in values:
            like = like.common(value)
        incoming = []
        for (block, _), value in zip(self._arrivals, values, strict=True):
            with AppendingTo(self._assembly, block):
                incoming.append((value.shaped(like), block))
        return like.renamed(self._assembly.phi(like.llvm_type, incoming))


@dataclass
class Loop:
    code: Code
    head: Block
    after: Block

    def exit_if(self, condition: Bool) -> None:
        self.code.jump_if(condition, self.after)

    def exit_unless(self, condition: Bool) -> None:
        onward = self.code.assembly.new_block()
        self.code.assembly.branch(_scalar(condition), onward, self.after, onward)

    def exit(self) -> None:
        self.code.assembly.jump(self.after)

    def repeat(self) -> None:
        self.code.assembly.jump(self.head)

    def repeat_if(self, condition: Bool) -> None:
        self.code.jump_if(condition, self.head)


class Code:
    def __init__(self) -> None:
        self.assembly = Assembly()
        self.cells = _FIRST_FREE_CELL
        self.traps: list[Trap] = []
        self.requests: list[Callable[..., None]] = []
        self._stopped = self.assembly.new_block()
        self._stopped.end(f"ret i32 {STOPPED}")
        self._matters = self.bool(True)
        self._on_failure: Callable[[], None] | None = None

    def finish(self) -> str:
        self.assembly.block.end(f"ret i32 {DONE}")
        return self.assembly.text()

    # Constants and variables

    def bool(self, value: builtins.bool) -> Bool:
        return Bool(self, "true" if value else "false")

    def int(self, value: builtins.int) -> Int:
        return Int(self, str(value), value, value)

    def word(self, value: builtins.int) -> Word:
        return Word(self, str((value + 2**63) % 2**64 - 2**63))

    def float(self, value: builtins.float, bits: builtins.int = 64) -> Float:
        return Float.of(self, value, bits)

    def text(self, value: bytes) -> Bytes:
        """A string that is part of the code; a query's own literals are arguments instead."""
        start = self.stack(len(value) + 64)
        with self.once():
            escaped = "".join(f"\\{byte:02x}" for byte in value)
            self.assembly.effect(f'store [{len(value)} x i8] c"{escaped}", ptr {start.ref}')
        return Bytes(start, self.int(len(value)))

    def fact_of(self, constant: Any, function: Callable[[Any], Any]) -> Any:
        """`function` of the value of a constant from the query. The code serves all values with that result.

        None if the value cannot be known here.
        """
        return None

    def string_of(self, constant: Any, function: Callable[..., bytes], **settings: Any) -> Bytes:
        """A string made from the value of a constant for which `fact_of` gave something."""
        raise NotImplementedError

    def low_bits(self, count: Int) -> Word:
        """A mask of the lowest `count` bits; `count` is not negative, and may pass 64."""
        return self.select(count < 64, (self.word(1) << (count & 63)) - 1, self.word(-1))

    def stack(self, size: builtins.int) -> Pointer:
        """A few bytes that last as long as this call of the kernel."""
        with self.once():
            return Pointer(self, self.assembly.value(f"alloca [{size} x i8], align 16"))

    def variable(self, initial: G, like: G | None = None) -> Variable[G]:
        like = initial if like is None else like
        with self.once():
            variable = Variable(Pointer(self, self.assembly.value(f"alloca {like.llvm_type}")), like)
        variable.value = initial
        return variable

    def counter(
        self, initial: Int | builtins.int, low: builtins.int = 0, high: builtins.int = MAX_COUNT
    ) -> Variable[Int]:
        """An integer variable that the caller keeps within `low..high`."""
        return self.variable(
            initial if isinstance(initial, Int) else self.int(initial), Int(self, "", low, high)
        )

    def select(self, condition: Bool, yes: V, no: V) -> V:
        """Without a branch: both values have been computed."""
        if condition.constant is not None:
            return yes if condition.constant else no
        chosen: V = self._select(condition, yes, no)
        return chosen

    def _select(self, condition: Bool, yes: Any, no: Any) -> Any:
        if isinstance(yes, Bytes):
            start = self._select(condition, yes.start, no.start)
            return Bytes(start, self._select(condition, yes.length, no.length))
        like = yes.common(no)
        if condition.lanes > like.lanes:
            if isinstance(like, Word | Pointer):
                raise ScalarOnly
            like = like.with_lanes(condition.lanes)
        sides = f"{like.llvm_type} {yes.shaped(like)}, {like.llvm_type} {no.shaped(like)}"
        return like.renamed(self.assembly.pure(f"select {condition.llvm_type} {condition.ref}, {sides}"))

    # Control flow

    def once(self) -> AbstractContextManager[None]:
        """The body, which has no branch, runs once as the kernel starts."""
        return AppendingTo(self.assembly, self.assembly.entry)

    def bookmark(self) -> Callable[[], AbstractContextManager[None]]:
        """A way to add code without branches at this point, later."""
        block = self.assembly.block
        return lambda: AppendingTo(self.assembly, block)

    @contextmanager
    def dead_code(self) -> Iterator[None]:
        """The body leaves no code behind: it serves to learn the types and ranges of values."""
        with suppress(_Discarded), self.attempt():
            yield
            raise _Discarded

    def attempt(self) -> AbstractContextManager[None]:
        """If the body raises, as with `ScalarOnly`, it leaves no code behind."""
        return self.assembly.undone_on_error()

    def jump_if(self, condition: Bool, target: Block) -> None:
        onward = self.assembly.new_block()
        self.assembly.branch(_scalar(condition), target, onward, onward)

    @contextmanager
    def when(self, condition: Bool, *, rare: builtins.bool = False) -> Iterator[None]:
        body, after = self.assembly.new_block(), self.assembly.new_block()
        self.assembly.branch(_scalar(condition), body, after, body, rare=rare)
        yield
        self.assembly.jump(after, after)

    @contextmanager
    def choice(
        self, condition: Bool
    ) -> Iterator[tuple[AbstractContextManager[None], AbstractContextManager[None]]]:
        """`with code.choice(c) as (then, otherwise):` and within it a `with` for each."""
        yes, no, after = (self.assembly.new_block() for _ in range(3))

        @contextmanager
        def arm(block: Block) -> Iterator[None]:
            self.assembly.block = block
            yield
            self.assembly.jump(after, after)

        self.assembly.branch(_scalar(condition), yes, no, after)
        yield arm(yes), arm(no)

    def junction(self) -> Junction:
        return Junction(self)

    @contextmanager
    def loop(self) -> Iterator[Loop]:
        loop = Loop(self, self.assembly.new_block(), self.assembly.new_block())
        self.assembly.jump(loop.head, loop.head)
        yield loop
        self.assembly.jump(loop.head, loop.after)

    @contextmanager
    def count(self, start: Int | builtins.int, end: Int, step: builtins.int = 1) -> Iterator[Int]:
        """Each of `start`, `start + step`, ... below `end`."""
        start = start if isinstance(start, Int) else self.int(start)
        assembly, like = self.assembly, Int(self, "", start.low, max(end.high + step, start.high))
        body, after = assembly.new_block(), assembly.new_block()
        incoming = [(start.shaped(like), assembly.block)]
        assembly.branch(_scalar(start < end), body, after, body)
        index = like.renamed(assembly.phi(like.llvm_type, incoming))
        yield (current := index.within(start.low, max(end.high - 1, start.low)))
        following = current + step
        incoming.append((following.shaped(like), assembly.block))
        assembly.branch((following < end).ref, body, after, after)

    @contextmanager
    def set_bits(self, mask: Word) -> Iterator[Int]:
        """The position of each set bit, lowest first."""
        rest = self.variable(mask)
        with self.loop() as loop:
            bits = rest.value
            loop.exit_if(bits.equals(0))
            rest.value = bits & (bits - 1)
            yield bits.trailing_zeros().within(0, 63)

    # Errors

    def fail_if(self, condition: Bool, error: type[Error], message: str, *values: SqlValue) -> None:
        """Ends the query with `error`. `message` has a `{}` for each of up to three values."""
        condition = condition & self._matters
        if condition.constant is False:
            return
        with self.when(condition, rare=True):
            if self._on_failure:
                self._on_failure()
                return
            for position, value in enumerate(values):
                value.spill(self.cell(TRAP_VALUES + 2 * position))
            self.traps.append(Trap(error, message, tuple(value.type for value in values)))
            self.assembly.terminate(f"ret i32 {FIRST_TRAP + len(self.traps) - 1}")

    def fit(
        self, value: Int, type: SqlType, error: builtins.type[Error], message: str, *values: SqlValue
    ) -> Int:
        """`value` as one of `type`, failing if it is out of that type's range."""
        self.fail_if(value.outside(*type.bounds), error, message, *values)
        return value.within(*type.bounds)

    @contextmanager
    def failing_only_if(self, condition: Bool) -> Iterator[None]:
        """Within the body `fail_if` does nothing unless `condition` holds: for rows that are NULL anyway."""
        outer, self._matters = self._matters, self._matters & condition
        try:
            yield
        finally:
            self._matters = outer

    @contextmanager
    def catching(self, handler: Callable[[], None]) -> Iterator[None]:
        """Within the body a failure emits `handler`, which jumps to a junction, instead of the error."""
        outer, self._on_failure = self._on_failure, handler
        try:
            yield
        finally:
            self._on_failure = outer

    # The frame, and calls to Python

    def new_cells(self, count: builtins.int = 1) -> builtins.int:
        self.cells += count
        return self.cells - count

    def cell(self, index: builtins.int) -> Pointer:
        return Pointer(self, self.assembly.pure(f"getelementptr i64, ptr {FRAME}, i32 {index}"))

    def request(self, service: Callable[..., None], amount: Int | builtins.int | None = None) -> None:
        """Calls `service(worker, amount)` in Python. If that raises, the kernel returns `STOPPED`."""
        if service not in self.requests:
            self.requests.append(service)
        (asked := self.cell(REQUEST)).store(self.int(self.requests.index(service)))
        if amount is not None:
            self.cell(AMOUNT).store(self.word(amount) if isinstance(amount, builtins.int) else amount.word())
        host = Pointer(self, FRAME).load_pointer()  # `HOST` is the first cell
        self.assembly.effect(f"call void {host.ref}(ptr {FRAME})")
        self.jump_if(asked.load_int(8) > GRANTED, self._stopped)

    def scratch(self, size: Int) -> Pointer:
        """Room for a computed string. It lasts while the current row is being worked on."""
        self.fail_if(size > MAX_LENGTH, OutOfRangeError, "a string would be longer than 2 GB")
        return self._take_scratch(size.within(0, MAX_LENGTH))

    def _take_scratch(self, size: Int) -> Pointer:
        raise NotImplementedError("memory comes from whoever runs the kernel")


def _scalar(condition: Bool) -> str:
    if condition.lanes > 1:
        raise ScalarOnly
    return condition.ref
