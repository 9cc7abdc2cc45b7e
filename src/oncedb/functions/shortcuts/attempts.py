"""How a shortcut is declared, and what it may ask of the kernel that it is written into."""

from __future__ import annotations

from collections.abc import Callable

from oncedb.codegen import Bool, Bytes, Code, Int, Pointer
from oncedb.columns.vectors import Array
from oncedb.data_classes import dataclass
from oncedb.datatypes.types import Datum
from oncedb.functions.registry import Body, F
from oncedb.plan.expressions import Call, Literal, Parameter

LONGEST_TEXT = 1 << 20  # bytes. The cost of a call to Python is lost in the work on a longer one

SHORTCUTS: dict[str, Body] = {}


class NoShortcut(Exception):
    """The call's types or constants are not ones that its shortcut knows."""


@dataclass(frozen=True, eq=False)
class Attempt:
    """At one row of a call. No argument is NULL, and no text is longer than `LONGEST_TEXT`."""

    code: Code
    call: Call
    give_up: Callable[[], None]
    room: Callable[[Int], Pointer]  # where a text result must lie. Up to 64 bytes past it may be written
    table: Callable[[Array], Pointer]  # the address of an array that outlives the query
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

    def known_text(self, position: int) -> str:
        """The value of an argument that is a constant. The code then serves only that value."""
        arg = self.call.args[position]
        text = self.code.fact_of(arg, itself) if isinstance(arg, Literal | Parameter) else None
        if not isinstance(text, str):
            raise NoShortcut
        return text


def itself(value: Datum) -> Datum:
    return value


def shortcut(names: str) -> Callable[[F], F]:
    """Declares `body(attempt, *data)` for strict functions, by the names that plans use."""

    def decorate(body: F) -> F:
        SHORTCUTS.update(dict.fromkeys(names.split(), body))
        return body

    return decorate
