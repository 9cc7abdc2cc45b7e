"""What dbt asks of a database in Python: types, constraints and the rows of seeds."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from dbt.adapters.base import BaseRelation, Column, available
from dbt.adapters.base.impl import ConstraintSupport
from dbt.adapters.sql import SQLAdapter
from dbt_common.contracts.constraints import ConstraintType

from oncedb.adapters.dbt.connections import OnceDBConnectionManager

if TYPE_CHECKING:
    import agate

_SIGNED = "TINYINT", "SMALLINT", "INTEGER", "BIGINT"
_INTEGERS = {*_SIGNED, *(f"U{name}" for name in _SIGNED), "HUGEINT"}


@dataclass
class OnceDBColumn(Column):
    """Its `dtype` is the whole type, such as `DECIMAL(9,2)`."""

    @classmethod
    def string_type(cls, size: int) -> str:
        return "VARCHAR"

    def is_integer(self) -> bool:
        return self.dtype.upper() in _INTEGERS or bool(super().is_integer())

    def is_numeric(self) -> bool:
        return self.dtype.upper().partition("(")[0] in ("DECIMAL", "NUMERIC") and not self.dtype.endswith("]")

    @classmethod
    def numeric_type(cls, dtype: str, precision: int | None, scale: int | None) -> str:
        return dtype if "(" in dtype else str(super().numeric_type(dtype, precision, scale))


@dataclass(frozen=True, eq=False, repr=False)
class OnceDBRelation(BaseRelation):
    require_alias: bool = False  # of a subquery

    def _is_exactish_match(self, field: Any, value: str) -> bool:
        """Case does not count, even in quotes."""
        return bool(self.path.get_lowered_part(field) == value.lower())


class OnceDBAdapter(SQLAdapter):
    ConnectionManager = OnceDBConnectionManager
    Relation = OnceDBRelation
    Column = OnceDBColumn
    CONSTRAINT_SUPPORT: ClassVar = dict.fromkeys(ConstraintType, ConstraintSupport.ENFORCED)

    @classmethod
    def date_function(cls) -> str:
        return "now()"

    @classmethod
    def convert_number_type(cls, agate_table: agate.Table, col_idx: int) -> str:
        """Of a seed's column. Whole numbers get the first type that holds them all."""
        numbers = agate_table.columns[col_idx].values_without_nulls()
        if all(number == number // 1 for number in map(float, numbers)):
            for name, bits in ("integer", 31), ("bigint", 63), ("hugeint", 127):
                if all(-(2**bits) <= number < 2**bits and number == int(number) for number in numbers):
                    return name
        return "double"

    convert_integer_type = convert_number_type

    def valid_incremental_strategies(self) -> list[str]:
        return ["append", "delete+insert", "merge", "microbatch"]

    def debug_query(self) -> None:
        self.execute("select 1")

    @available
    def insert_rows(self, sql: str, table: agate.Table) -> str:
        """Runs an INSERT with a parameter for each column, on all the rows at once."""
        connection = self.connections.get_thread_connection()
        if not connection.transaction_open:
            self.connections.begin()
        with self.connections.exception_handler(sql):
            connection.handle.cursor().executemany(sql, map(tuple, table.rows))
        return sql
