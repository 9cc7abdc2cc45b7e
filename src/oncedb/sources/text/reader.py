"""What the readers of one CSV or JSON file have in common."""

from __future__ import annotations

import copy
import itertools
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator, Sequence
from typing import Self

from oncedb.sources.text.columns import Cells, Column, Finding, Reading
from oncedb.sources.text.decoding import Block, TextFile


class Reader(ABC):
    delimiter = ","

    def __init__(self, text: TextFile, compiles: bool) -> None:
        self.text, self.compiles = text, compiles
        self.columns: dict[str, Column] = {}  # by key, which is the same in every file of a table
        self.readings: dict[str, Reading] = {}  # of those that the table has
        self.surveyed = set[int]()  # the numbers of the blocks that have been looked at
        self.rows = self.bytes = 0  # of those
        self.block_count: int | None = None  # once it is known

    @property
    def is_surveyed(self) -> bool:
        return len(self.surveyed) == self.block_count

    def copy(self) -> Self:
        """Of one whose survey is over, for another table."""
        reader = copy.copy(self)
        reader.columns = {key: copy.copy(column) for key, column in self.columns.items()}
        return reader

    def look(self, block: Block, keys: Sequence[str]) -> tuple[dict[str, Finding], int]:
        """At some columns. Also the number of rows."""
        cells, rows = self.cells(block, keys)
        found = zip(keys, cells, strict=True)
        return {key: self.columns[key].look(each, self.readings.get(key)) for key, each in found}, rows

    def count(self, block: Block, rows: int) -> None:
        self.surveyed.add(block.number)
        self.rows, self.bytes = self.rows + rows, self.bytes + block.size
        self.block_count = block.number + 1 if block.is_last else self.block_count

    @abstractmethod
    def blocks(self) -> Generator[Block]: ...

    def surveyed_blocks(self) -> Iterator[Block]:
        """Of a file whose survey is over."""
        return itertools.islice(self.blocks(), len(self.surveyed))

    @abstractmethod
    def cells(self, block: Block, keys: Sequence[str]) -> tuple[list[Cells], int]:
        """Those columns, and the number of rows."""

    @abstractmethod
    def offset(self, block: Block, row: int) -> int:
        """Where a row of `cells` starts in the block. It may be slow."""

    def place(self, block: Block, row: int) -> str:
        return self.text.place(block.offset + self.offset(block, row))
