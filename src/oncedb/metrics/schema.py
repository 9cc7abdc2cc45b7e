"""The two tables that hold metrics, and the columns of a table of samples such as a result."""

from __future__ import annotations

import re

from oncedb.columns.tables import Field, TableRef
from oncedb.data_classes import dataclass
from oncedb.datatypes.types import DOUBLE, INTEGER, TIMESTAMP, VARCHAR


@dataclass(frozen=True)
class MetricTable:
    ref: TableRef
    fields: tuple[Field, ...]

    @property
    def name(self) -> str:
        return self.ref.name


SERIES = MetricTable(
    TableRef("stored", "series"), (Field("id", INTEGER), Field("name", VARCHAR), Field("labels", VARCHAR))
)
SAMPLES = MetricTable(
    TableRef("blocks", "samples"),
    (Field("series", INTEGER), Field("timestamp", TIMESTAMP), Field("value", DOUBLE)),
)
ID_FIELD, NAME_FIELD, LABELS_FIELD = range(3)
SERIES_FIELD, TIME_FIELD, VALUE_FIELD = range(3)

_RESERVED = re.compile("(label_)*(timestamp|value)")


def column_name(label: str) -> str:
    return f"label_{label}" if _RESERVED.fullmatch(label) else label


def label_name(column: str) -> str:
    return column.removeprefix("label_") if _RESERVED.fullmatch(column) else column
