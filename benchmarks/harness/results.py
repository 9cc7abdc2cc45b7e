"""A query's result in a form that can be sent from a worker: whole if it is small, and else as a digest."""

from dataclasses import dataclass

LARGE = 2000  # rows
_BUCKETS = 1024


@dataclass(frozen=True)
class Answer:
    sql: str
    rows: int
    table: object = None  # Arrow
    digest: list | None = None  # rows

    @classmethod
    def of(cls, sql, table, digest=True):
        """A digest takes time, so without `digest` only the rows of a large result are counted."""
        if len(table) <= LARGE:
            return cls(sql, len(table), table=_compact(table))
        return cls(sql, len(table), digest=_digest(sql, table) if digest else None)


def _compact(table):
    """A slice would be pickled with all of its buffers."""
    import pyarrow as pa

    with pa.ipc.new_stream(sink := pa.BufferOutputStream(), table.schema) as writer:
        writer.write_table(table)
    return pa.ipc.open_stream(sink.getvalue()).read_all()


def _digest(sql, table):
    """A few rows that stand for the multiset of rows, and for the sequence of ORDER BY's keys."""
    import numpy as np

    from benchmarks.answers import order_columns

    rows = [("rows", *row) for row in _summed_by_hash(table)]
    if order := list(order_columns(sql, table.column_names)):
        keys = table.select(order).append_column("position", [np.arange(len(table))])
        rows += [("order", *row) for row in _summed_by_hash(keys)]
    return rows


def _summed_by_hash(table):
    """Floats may differ by rounding, so they are not hashed, but summed under weights from the hash."""
    import duckdb
    import pyarrow as pa

    table = table.rename_columns([f"c{at}" for at in range(table.num_columns)])
    floats = [field.name for field in table.schema if pa.types.is_floating(field.type)]
    exact = [f"isfinite({name})" if name in floats else name for name in table.column_names]
    weighted = (f"if(isfinite({name}), {name}, 0) * (1 + h % 997 / 997)" for name in floats)
    sums = "".join(f", sum(abs({value})), sum(greatest({value}, 0))" for value in weighted)
    with duckdb.connect() as duck:
        duck.register("answer", table)
        return duck.execute(
            f"""SELECT h % {_BUCKETS} AS bucket, count(*), bit_xor(h), sum(h >> 32){sums}
                FROM (SELECT hash({", ".join(exact)}) AS h, * FROM answer) GROUP BY bucket"""
        ).fetchall()
