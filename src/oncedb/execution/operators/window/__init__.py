"""The Window operator.

Its input is materialised and sorted (`structures.sorted_rows`). The stream then scans the sorted positions,
and each call is a column that is computed where it is read (`calls`), from arrays that were prepared for it.
No call walks its frame: see `counted` for those that choose a row, `states` and `sliding` for aggregates.
"""
