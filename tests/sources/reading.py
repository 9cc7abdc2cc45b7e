"""Reads a source as the engine and the loader do, without either."""

from oncedb.columns.arrow import from_arrow
from oncedb.columns.datum import to_datums, to_python


def values(vector):
    return [to_python(datum, vector.type) for datum in to_datums(vector)]


def read(source):
    """The columns by name, which must be the same through morsels, one column at a time, and batches."""
    columns = {field.name: [] for field in source.fields}
    loaded = {field.name: [] for field in source.fields}
    for batch in source.batches():
        for field, array in zip(source.fields, batch.columns, strict=True):
            loaded[field.name] += values(from_arrow(array, field.type))
    for position, field in enumerate(source.fields):
        for morsel in source.morsels([position], []):
            (vector,) = morsel().vectors
            assert (vector.valid is not None) == source.statistics(position).nullable
            columns[field.name] += values(vector)
    assert repr(columns) == repr(loaded)
    assert sum(morsel().rows for morsel in source.morsels([], [])) == len(columns[source.fields[0].name])
    return columns


def type_names(source):
    return [str(field.type) for field in source.fields]
