"""Work on whole vectors with NumPy and Arrow, within the memory limit.

An array that does not fit lies in a mapped file, where code reads it like any other. These functions see to
it that such arrays are worked on a piece at a time.
"""
