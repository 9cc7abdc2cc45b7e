"""One LLVM function, as text.

Writing the text directly costs about a tenth of what `llvmlite.ir` does for the same instructions, and
the text doubles as the key of the code cache.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

ENTRY_POINT = "kernel"
FRAME = "%frame"

_JUMP = "br label %{}"
_MOST_BYPASSED = 8  # blocks in a row, since they may form a circle


class Block:
    __slots__ = ("label", "lines", "phis", "pure", "targets", "terminator")

    def __init__(self, label: str) -> None:
        self.label = label
        self.phis: list[tuple[str, list[tuple[str, Block]]]] = []  # each with its value by predecessor
        self.lines: list[str] = []
        self.pure: dict[str, str] = {}  # the results of its instructions that touch no memory
        self.terminator = "unreachable"  # with a `{}` for each target
        self.targets: tuple[Block, ...] = ()

    def end(self, terminator: str, *targets: Block) -> None:
        self.terminator, self.targets = terminator, targets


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
        self.revisiting = False
        self.entry = self.new_block()
        self.block = self.new_block()
        self.entry.end(_JUMP, self.block)

    def new_block(self) -> Block:
        self.blocks.append(block := Block(f"b{len(self.blocks)}"))
        return block

    def value(self, instruction: str) -> str:
        """Appends an instruction and returns the name of its result."""
        self._names += 1
        name = f"%v{self._names}"
        self.block.lines.append(f"{name} = {instruction}")
        return name

    def pure(self, instruction: str) -> str:
        """As `value`, for an instruction that touches no memory. A block has each only once."""
        block = self.block
        if (name := block.pure.get(instruction)) is None:
            self._names += 1
            name = block.pure[instruction] = f"%v{self._names}"
            block.lines.append(f"{name} = {instruction}")
        return name

    def phi(self, type: str, incoming: list[tuple[str, Block]]) -> str:
        """A value that depends on which block came before. The caller may add to `incoming` later."""
        self._names += 1
        name = f"%v{self._names}"
        self.block.phis.append((f"{name} = phi {type}", incoming))
        return name

    def effect(self, instruction: str) -> None:
        self.block.lines.append(instruction)

    def terminate(self, instruction: str) -> None:
        """Ends the block. What comes next goes to one that is never reached."""
        self.block.end(instruction)
        self.block = self.new_block()

    def jump(self, target: Block, following: Block | None = None) -> None:
        """What comes next goes to `following`, or to a block that is never reached."""
        self.block.end(_JUMP, target)
        self.block = following or self.new_block()

    def cut(self) -> None:
        """Goes on in a new block, if it may. The optimizer joins the two again.

        A quick compile does not, and its time grows faster than the length of a chain of vector instructions.
        """
        if not self.revisiting:
            self.jump(following := self.new_block(), following)

    def branch(self, condition: str, yes: Block, no: Block, following: Block, *, rare: bool = False) -> None:
        if condition.startswith("%"):
            weights = ", !prof !0" if rare else ""
            self.block.end(f"br i1 {condition}, label %{{}}, label %{{}}{weights}", yes, no)
        else:
            self.block.end(_JUMP, yes if condition == "true" else no)
        self.block = following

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
            parts = [self.value(f"shufflevector {type} {a}, {type} {b}, {both}") for a, b in pairs]
            lanes = 2 * lanes
        return parts[0]

    @contextmanager
    def undone_on_error(self) -> Iterator[None]:
        """If the body raises, only what it put in the entry block remains."""
        block, lines, blocks = self.block, len(self.block.lines), len(self.blocks)
        try:
            yield
        except BaseException:
            del block.lines[lines:], self.blocks[blocks:]
            block.pure.clear()
            block.end("unreachable")
            self.block = block
            raise

    def text(self) -> str:
        lines = [f"define i32 @{ENTRY_POINT}(ptr {FRAME}) #0 {{"]
        reached = _reached_from(self.entry)
        for block in filter(reached.__contains__, self.blocks):
            lines.append(f"{block.label}:")
            for phi, incoming in block.phis:
                edges = [f"[{value}, %{b.label}]" for value, b in incoming if block in reached.get(b, ())]
                lines.append(f"{phi} {', '.join(edges)}")
            lines += block.lines
            lines.append(block.terminator.format(*[target.label for target in reached[block]]))
        lines += ("}", *self._declarations.values())
        lines.append('attributes #0 = { nounwind "probe-stack"="inline-asm" }')
        lines.append('!0 = !{!"branch_weights", i32 1, i32 2000}')
        return "\n".join(lines)


class AppendingTo:
    """Within its `with` block, instructions go to the end of an earlier block."""

    __slots__ = ("_assembly", "_before", "_block")

    def __init__(self, assembly: Assembly, block: Block) -> None:
        self._assembly, self._block = assembly, block

    def __enter__(self) -> None:
        assembly = self._assembly
        self._before = assembly.block, assembly.revisiting
        assembly.block, assembly.revisiting = self._block, True

    def __exit__(self, *_: object) -> None:
        self._assembly.block, self._assembly.revisiting = self._before


def _reached_from(entry: Block) -> dict[Block, list[Block]]:
    """The blocks that can run, with their targets. One that only jumps on is bypassed."""
    reached, pending = dict[Block, list[Block]](), [entry]
    while pending:
        if (block := pending.pop()) not in reached:
            reached[block] = targets = [_past_jumps(target) for target in block.targets]
            pending += targets
    return reached


def _past_jumps(block: Block) -> Block:
    for _ in range(_MOST_BYPASSED):
        if block.lines or block.phis or block.terminator != _JUMP or block.targets[0].phis:
            break
        (block,) = block.targets
    return block
