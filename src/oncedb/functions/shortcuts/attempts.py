"""How a shortcut is declared, and what it may ask of the kernel that it is written into."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from oncedb.codegen import Bool, Bytes, Code, Int, Pointer
from oncedb.columns.vectors import Array, padded
from oncedb.data_classes import dataclass
from oncedb.datatypes.types import Datum
from oncedb.functions.registry import Body, F
from oncedb.plan.expressions import Call, Literal, Parameter

LONGEST_TEXT = 1 << 20  # bytes. The cost of a call to Python is lost in the work on a longer one
_LONGEST_WALKED = 1024

SHORTCUTS: dict[str, Body] = {}


class NoShortcut(Exception):
    """The call's types or constants are not ones that its shortcut knows."""


@dataclass(frozen=True, eq=False)
class Attempt:
    """At one row of a call. No text is longer than `LONGEST_TEXT`."""

    code: Code
    call: Call
    row: Int  # its position among the rows of the batch that reach this call
    give_up: Callable[[], None]
    # With 64 bytes to spare. A text result must lie in the last one taken. Asking for it may give up.
    room: Callable[[Int], Pointer]
    table: Callable[[Array], Pointer]  # the address of an array that outlives the query
    workspace: Callable[[int], Pointer]  # so many bytes of this thread's own, zeroed as a run starts
    shared_workspace: Callable[[object, int], Pointer]  # the same for all in the kernel that give this key
    entropy: Callable[[], Pointer]  # 16 bytes from a cryptographic generator, new for each row
    seed: Callable[[], Pointer]  # a word of this thread's own, which starts at random in each run

    def require(self, condition: Bool) -> None:
        with self.code.when(~condition, rare=True):
            self.give_up()

    def require_within(self, number: Int, low: int, high: int) -> Int:
        self.require(~number.outside(low, high))
        return number.within(low, high)

    def require_ascii(self, text: Bytes) -> None:
        with self.code.count(0, text.length, 32) as at:
            self.require(((text.gulp(at) < 0).mask() & self.code.low_bits(text.length - at)).equals(0))

    def kept(self, text: Bytes) -> Bytes:
        """A copy that can be the result."""
        return text.copy_to(self.room(text.length))

    def constant_text(self, text: str) -> Bytes:
        return Bytes(
            self.table(padded(np.frombuffer(text.encode(), np.uint8))), self.code.int(len(text.encode()))
        )

    def refuse_long_constant(self, position: int) -> None:
        """For a list that the shortcut would walk for each row, and the batch function once for all."""
        arg = self.call.args[position]
        if isinstance(arg, Literal | Parameter) and self.code.fact_of(arg, is_long):
            raise NoShortcut

    def known(self, position: int) -> Datum:
        """The value of an argument that is a constant. The code then serves only that value."""
        if not isinstance(arg := self.call.args[position], Literal | Parameter):
            raise NoShortcut
        value: Datum = self.code.fact_of(arg, itself)
        return value

    def known_text(self, position: int) -> str:
        if not isinstance(text := self.known(position), str):
            raise NoShortcut
        return text


def is_long(value: Datum) -> bool:
    return isinstance(value, bytes) and len(value) > _LONGEST_WALKED


def itself(value: Datum) -> Datum:
    return value


def shortcut(names: str) -> Callable[[F], F]:
    """Declares `body(attempt, *arguments)`, by the names that plans use. It gives data, or a `SqlValue`.

    That of a strict function gets data, and no row that has a NULL. Any other gets `SqlValue`s.
    """

    def decorate(body: F) -> F:
        SHORTCUTS.update(dict.fromkeys(names.split(), body))
        return body

    return decorate
