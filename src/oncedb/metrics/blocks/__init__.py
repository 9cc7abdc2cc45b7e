"""Compressed samples. A `block` has a run for each of its series, and a run is made of `chunks`.

A table's `listing` says which blocks it has, and `merging` keeps them few.
"""
