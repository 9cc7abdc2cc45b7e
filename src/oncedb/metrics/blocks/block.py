"""A block: a directory of runs, by series, and their chunks. It never changes.

Its file has each run's earliest and latest time (int64); its series, where its samples start among the
block's, and where its chunks start (int32, the last two with an end); and then the chunks.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from oncedb.caching import cached_property
from oncedb.codegen import Buffer, Code, Int, Pointer
from oncedb.codegen.procedures import Procedure
from oncedb.columns.vectors import MAX_ROWS, Array, address, allocate
from oncedb.data_classes import dataclass
from oncedb.errors import FileError
from oncedb.metrics.blocks.chunks import BYTES_PER_CHUNK, BYTES_PER_SAMPLE, MOST_SAMPLES, Chunk, write_chunk
from oncedb.metrics.runs import Rows, Runs, counting_from, stretches

PIECE = 1 << 20  # samples that are unpacked at a time

_TYPES = np.int64, np.int64, np.int32, np.int32, np.int32, np.uint8


def directory_size(runs: int) -> int:
    return 28 * runs + 8


@dataclass(frozen=True, eq=False)
class Block:
    """Of one run or more."""

    data: Array  # uint8, padded
    run_count: int
    file: str = "a new block"  # for messages

    @cached_property
    def _arrays(self) -> list[Array]:
        count = self.run_count
        ends = [8 * count, 16 * count, 20 * count, 24 * count + 4, directory_size(count)]
        parts = np.split(self.data, ends)
        return [part.view(dtype) for part, dtype in zip(parts, _TYPES, strict=True)]

    @cached_property
    def runs(self) -> Runs:
        return Runs(*self._arrays[:4])

    @property
    def offsets(self) -> Array:
        return self._arrays[4]

    @property
    def chunks(self) -> Array:
        return self._arrays[5]

    @cached_property
    def addresses(self) -> tuple[int, ...]:
        """Of its runs' arrays, its offsets and its chunks."""
        return tuple(map(address, self._arrays))

    @staticmethod
    def of(rows: Rows) -> Block:
        """They are in order."""
        runs = Runs.of(rows.series, times := np.ascontiguousarray(rows.times, np.int64))
        count = len(runs.series)
        room = rows.size * BYTES_PER_SAMPLE + (count + rows.size // MOST_SAMPLES) * BYTES_PER_CHUNK
        chunks, offsets = allocate(room, np.uint8), np.zeros(count + 1, np.int32)
        _pack(runs.series, runs.starts, count, times, np.ascontiguousarray(rows.values), chunks, offsets)
        return _assembled(runs, offsets, [chunks[: offsets[-1]]])

    @staticmethod
    def spliced(parts: Sequence[tuple[Block, int, int]]) -> Block:
        """Of the runs from a first up to an end in each block, as they are. Their series ascend."""
        columns = [np.concatenate([it._arrays[at][first:end] for it, first, end in parts]) for at in range(3)]
        starts, offsets = (
            np.concatenate([[0], *(np.diff(it._arrays[at][first : end + 1]) for it, first, end in parts)])
            .cumsum()
            .astype(np.int32)
            for at in (3, 4)
        )
        chunks = [it.chunks[it.offsets[first] : it.offsets[end]] for it, first, end in parts]
        return _assembled(Runs(columns[0], columns[1], columns[2], starts), offsets, chunks)

    def rows(self, runs: Array) -> Rows:
        """Of some runs, one after another."""
        sizes = self.runs.sizes(runs)
        rows = Rows(*(allocate(int(sizes.sum()), dtype) for dtype in (np.int32, np.int64, np.float64)))
        rows.series[:] = self.runs.series[runs].repeat(sizes)
        self.unpack(runs, sizes.cumsum() - sizes, rows)
        return rows

    def positions(self, runs: Array) -> Array:
        """Those of `rows(runs)` among all of its samples."""
        return counting_from(self.runs.starts[runs].astype(np.int64), self.runs.sizes(runs))

    def unpack(self, runs: Array, places: Array, into: Rows) -> None:
        """Each run's times and values go to its place."""
        runs, places = (np.ascontiguousarray(each, np.int64) for each in (runs, places))
        if _unpack(*self.addresses, runs, places, len(runs), into.times, into.values):
            raise self.damaged()

    def pieces_with(self, positions: Array) -> Iterator[tuple[Array, Rows, Array]]:
        """The runs that have those ascending positions, a few at a time: with their rows, and those rows."""
        touched = np.flatnonzero(np.diff(positions.searchsorted(self.runs.starts)))
        for some in stretches(self.runs.sizes(touched), PIECE):
            numbers = self.positions(runs := touched[some])
            own = positions[positions.searchsorted(numbers[0]) : positions.searchsorted(numbers[-1], "right")]
            yield runs, self.rows(runs), numbers.searchsorted(own)

    def without(self, positions: Array, check: Callable[[], None]) -> Block | None:
        """None if no sample is left. Only the runs that lose one are written again."""
        if len(positions) == self.runs.starts[-1]:
            return None
        parts, done = [], 0
        for runs, rows, gone in self.pieces_with(positions):
            check()
            left = Rows(*(np.delete(each, gone) for each in rows))
            new, taken = Block.of(left) if left.size else None, 0
            for span in np.split(runs, np.flatnonzero(np.diff(runs) > 1) + 1):
                parts.append((self, done, int(span[0])))
                done = int(span[-1]) + 1
                if new:
                    end = int(new.runs.series.searchsorted(self.runs.series[done - 1], "right"))
                    parts.append((new, taken, taken := end))
        return Block.spliced([*parts, (self, done, self.run_count)])

    def is_well_formed(self) -> bool:
        """Its directory is. A chunk is verified each time that it is read."""
        runs, offsets = self.runs, self.offsets
        return bool(
            all((each[1:] > each[:-1]).all() for each in (runs.series, runs.starts, offsets))
            and runs.starts[0] == offsets[0] == 0
            and offsets[-1] == len(self.chunks)
            and (runs.earliest <= runs.latest).all()
            and (np.diff(runs.starts) <= np.diff(offsets).astype(np.int64) * MOST_SAMPLES).all()
        )

    def damaged(self) -> FileError:
        return FileError(f"{self.file} is damaged: its samples do not match their checksums")


def _assembled(runs: Runs, offsets: Array, chunks: Sequence[Array]) -> Block:
    parts = [*(each.view(np.uint8) for each in (*runs, offsets)), *chunks]
    return Block(np.concatenate(parts, out=allocate(sum(map(len, parts)), np.uint8)), len(runs.series))


@Procedure
def _pack(
    code: Code,
    series: Pointer,
    starts: Pointer,
    runs: Int,
    times: Pointer,
    values: Pointer,
    chunks: Pointer,
    offsets: Pointer,
) -> Int:
    size, edges = code.counter(0), Buffer(starts, 4, 0, MAX_ROWS)
    with code.count(0, runs) as run:
        with code.count(edges[run], end := edges[run + 1], MOST_SAMPLES) as first:
            count = (end - first).least(MOST_SAMPLES).within(1, MOST_SAMPLES)
            samples = times.plus(first, 8), values.plus(first, 8)
            size.value += write_chunk(chunks + size.value, Buffer(series, 4)[run], *samples, count)
        Buffer(offsets, 4)[run + 1] = size.value
    return size.value


@Procedure
def _unpack(
    code: Code,
    earliest: Pointer,
    latest: Pointer,
    series: Pointer,
    starts: Pointer,
    offsets: Pointer,
    chunks: Pointer,
    runs: Pointer,
    places: Pointer,
    count: Int,
    times: Pointer,
    values: Pointer,
) -> Int:
    """Returns 1 for damage."""
    failed, (edges, bounds) = code.junction(), (Buffer(each, 4, 0, 2**31) for each in (starts, offsets))
    with code.count(0, count) as number:
        run = Buffer(runs, 8, 0, MAX_ROWS)[number]
        place, at = code.counter(Buffer(places, 8, 0, 2**40)[number]), code.counter(bounds[run])
        end, reached = place.value + (edges[run + 1] - edges[run]), code.variable(Buffer(earliest, 8)[run])
        with code.loop() as loop:
            loop.exit_if(at.value >= bounds[run + 1])
            chunk = Chunk(chunks + at.value)
            is_bad = chunk.has_bad_header(Buffer(series, 4)[run], bounds[run + 1] - at.value)
            is_bad |= (chunk.earliest < reached.value) | (chunk.latest > Buffer(latest, 8)[run])
            with code.when(is_bad | (place.value + chunk.count > end), rare=True):
                failed.arrive(code.int(1))
            with code.when(chunk.read(times.plus(place.value, 8), values.plus(place.value, 8))[0], rare=True):
                failed.arrive(code.int(1))
            place.value, at.value, reached.value = (
                place.value + chunk.count,
                at.value + chunk.length,
                chunk.latest,
            )
        with code.when(place.value < end, rare=True):
            failed.arrive(code.int(1))
    return failed.finish(code.int(0))
