"""One LLVM function, as text.

Writing the text directly costs about a tenth of what `llvmlite.ir` does for the same instructions, and
the text doubles as the key of the code cache.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

ENTRY_POINT = "kernel"
FRAME = "%frame"


@dataclass(eq=False)
class Block:
    label: str
    lines: list[str] = field(default_factory=list)
    terminator: str = "unreachable"


def lanes_of(element: str, lanes: int) -> str:
    return element if lanes == 1 else f"<{lanes} x {element}>"


def indices(values: Sequence[int]) -> str:
    """A constant vector of 32-bit integers, with its type."""
    return f"<{len(values)} x i32> <{', '.join(f'i32 {value}' for value in values)}>"


class Assembly:
    """`i32 kernel(ptr frame)`. The entry block holds stack slots and what is loaded once."""

    def __init__(self) -> None:
        self.blocks: list[Block] = []
        self._declarations: dict[str, str] = {}
        self._names = 0
        self._revisiting = False
        self.entry = self.new_block()
        self.block = self.new_block()
        self.entry.terminator = f"br label %{self.block.label}"

    def new_block(self) -> Block:
        self.blocks.append(block := Block(f"b{len(self.blocks)}"))
        return block

    def value(self, instruction: str) -> str:
        """Appends an instruction and returns the name of its result."""
        self._names += 1
        name = f"%v{self._names}"
        self.block.lines.append(f"{name} = {instruction}")
        return name

    def effect(self, instruction: str) -> None:
        self.block.lines.append(instruction)

    def terminate(self, instruction: str, following: Block | None = None) -> None:
        """Ends the block. What comes next goes to `following`, or to a block that is never reached."""
        self.block.terminator = instruction
        self.block = following or self.new_block()

    def jump(self, target: Block, following: Block | None = None) -> None:
        self.terminate(f"br label %{target.label}", following)

    def cut(self) -> None:
        """Goes on in a new block, if it may. The optimizer joins the two again.

        A quick compile does not, and its time grows faster than the length of a chain of vector instructions.
        """
        if not self._revisiting:
            self.jump(following := self.new_block(), following)

    def branch(self, condition: str, yes: Block, no: Block, following: Block, *, rare: bool = False) -> None:
        weights = ", !prof !0" if rare else ""
        self.terminate(f"br i1 {condition}, label %{yes.label}, label %{no.label}{weights}", following)

    def call(self, returns: str, function: str, *arguments: tuple[str, str]) -> str:
        """Calls an intrinsic or the C library with (type, value) arguments."""
        types = ", ".join(type for type, _ in arguments)
        self._declarations[function] = f"declare {returns} @{function}({types})"
        instruction = f"call {returns} @{function}({', '.join(map(' '.join, arguments))})"
        if returns != "void":
            return self.value(instruction)
        self.effect(instruction)
        return ""

    def splat(self, element: str, scalar: str, lanes: int) -> str:
        if not scalar.startswith("%"):
            return f"splat ({element} {scalar})"
        vector = lanes_of(element, lanes)
        first = self.value(f"insertelement {vector} poison, {element} {scalar}, i32 0")
        return self.value(f"shufflevector {vector} {first}, {vector} poison, <{lanes} x i32> zeroinitializer")

    def joined(self, element: str, lanes: int, parts: Sequence[str]) -> str:
        """One vector from a power of two of them, each of `lanes`."""
        while len(parts) > 1:
            type, both = lanes_of(element, lanes), indices(range(2 * lanes))
            pairs = zip(parts[::2], parts[1::2], strict=True)
            parts, lanes = (
                [self.value(f"shufflevector {type} {a}, {type} {b}, {both}") for a, b in pairs],
                2 * lanes,
            )
        return parts[0]

    @contextmanager
    def appending_to(self, block: Block) -> Iterator[None]:
        before = self.block, self._revisiting
        self.block, self._revisiting = block, True
        try:
            yield
        finally:
            self.block, self._revisiting = before

    @contextmanager
    def undone_on_error(self) -> Iterator[None]:
        """If the body raises, only what it put in the entry block remains."""
        block, lines, blocks = self.block, len(self.block.lines), len(self.blocks)
        try:
            yield
        except BaseException:
            del block.lines[lines:], self.blocks[blocks:]
            self.block, block.terminator = block, "unreachable"
            raise

    def text(self) -> str:
        lines = [f"define i32 @{ENTRY_POINT}(ptr {FRAME}) #0 {{"]
        for block in self.blocks:
            lines += (f"{block.label}:", *block.lines, block.terminator)
        lines += ("}", *self._declarations.values())
        lines.append('attributes #0 = { nounwind "probe-stack"="inline-asm" }')
        lines.append('!0 = !{!"branch_weights", i32 1, i32 2000}')
        return "\n".join(lines)
